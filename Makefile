# CONTRIBUTING.md explains the targets. Each installs what it needs first.
# ARGS goes to pytest, as in `make test ARGS=tests/checks`.

PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest -n auto --dist worksteal
LIVE := .venv-live
FRAMEWORKS := $(patsubst tests/frameworks/requirements/%.txt,.venv-frameworks/%/installed,$(wildcard tests/frameworks/requirements/*.txt))
NODE := .venv-frameworks/node/installed
UV := .venv-uv/bin/uv
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh
BENCHES := bench $(addprefix bench-,ab against audit bisect capture checks cluster compare coverage judges monitor no-effect \
	other-tools pytest race real replay report scale soak stats)

.PHONY: demo test test-all test-slow test-frameworks test-live test-lowest test-newest lint docs site promises $(BENCHES)

# Test a simulated support agent. No key is needed.
demo: .venv/installed
	$(BIN)/nofluke run examples/refunds/suite.yaml --seed 1

# Run the quick tests, which need only Python.
test: .venv/installed-test
	$(PYTEST) -m 'not slow and not live and not frameworks' $(ARGS)

# Run every test. `make test test-all` runs the quick ones only once.
test-all: test test-slow test-frameworks test-live

# Run the tests that take long, or need a browser, git, Dask, a data set or a download.
test-slow: .venv/installed-dev
	$(PYTEST) -m 'slow and not live and not frameworks' $(ARGS)

# Test agents built with four frameworks, and on Node. They call out even with their telemetry off,
# so they run in a network namespace. This needs Linux, `unshare`, `ip` and `npm`.
test-frameworks: .venv/installed-dev $(FRAMEWORKS) $(NODE)
	$(LOOPBACK_ONLY) $(BIN)/pytest -m frameworks tests/frameworks $(ARGS)

# Download a small language model, serve it locally, and test against it.
test-live: .venv/installed-dev $(LIVE)/installed
	NOFLUKE_TEST_TRANSFORMERS=$(abspath $(LIVE))/bin/transformers $(BIN)/pytest -m live $(ARGS)

# Run the quick tests with the lowest versions of the dependencies that pyproject.toml allows.
test-lowest: $(UV)
	PYTHON=$(PYTHON) .ci/lowest-versions $(UV) $(ARGS)

# Run some of the tests on the newest Python, with warnings as errors. This needs micromamba.
test-newest:
	.ci/newest-python $(ARGS)

# Check style, formatting, types and the import rules.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Regenerate the reference pages that are written from the code.
docs: .venv/installed-dev
	$(BIN)/python scripts/reference.py

# Build the manual as a website. A broken link fails the build.
site: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# Record new public names, flags and keys in tests/promises/surface.txt.
promises: .venv/installed-dev
	$(BIN)/python tests/promises/surface.py

# Measure the figures in the manual. Each page names the target for its own.
bench: SCRIPTS = overhead
bench-ab: SCRIPTS = ab_looks ab_memory
bench-against: SCRIPTS = against_rates
bench-audit: SCRIPTS = audit_scale
bench-bisect: SCRIPTS = bisect_search
bench-capture: SCRIPTS = capture recording
bench-checks: SCRIPTS = hidden_falls
bench-cluster: SCRIPTS = cluster
bench-compare: SCRIPTS = compare_speed
bench-coverage: SCRIPTS = interval_coverage class_coverage
bench-judges: SCRIPTS = corrected_rate
bench-monitor: SCRIPTS = monitor_alerts
bench-no-effect: SCRIPTS = no_effect
bench-other-tools: SCRIPTS = other_tools
bench-pytest: SCRIPTS = marked_tests
bench-race: SCRIPTS = race
bench-real: SCRIPTS = real_agents
bench-replay: SCRIPTS = replay_power
bench-report: SCRIPTS = report_size first_page
bench-scale: SCRIPTS = long_history scale
bench-soak: SCRIPTS = soak
bench-stats: SCRIPTS = regressions

bench-cluster bench-pytest bench-report: .venv/installed-dev
$(BENCHES): .venv/installed
	code=0; for script in $(SCRIPTS); do $(BIN)/python benchmarks/$$script.py || code=$$?; done; exit $$code

# The main environment grows in three steps: nofluke alone, the `test` extra, and the `dev` extra.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/$(PIP_INSTALL) -c constraints.txt -e .
	touch $@

.venv/installed-test .venv/installed-dev: .venv/installed-%: .venv/installed
	$(BIN)/$(PIP_INSTALL) -c constraints.txt -e '.[$*]'
	touch $@

# The model server is large, and has an environment of its own so that it pins nothing in ours.
$(LIVE)/installed: tests/live/requirements.txt
	$(PYTHON) -m venv $(LIVE)
	$(LIVE)/bin/$(PIP_INSTALL) -r $<
	touch $@

# The frameworks' pins conflict, so each has an environment. uv installs them in a fraction of pip's time.
.venv-frameworks/%/installed: tests/frameworks/requirements/%.txt pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(abspath $(BIN))/python $(@D)
	$(UV) pip install --quiet --system-certs --python $(@D) -r $< -e '.[otel]'
	touch $@

$(NODE): tests/frameworks/node/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --silent --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

# uv has an environment of its own, because both the frameworks and `test-lowest` use it.
$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/$(PIP_INSTALL) uv==0.13.15
