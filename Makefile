PYTHON ?= python3
BIN := .venv/bin
LIVE := .venv-live
FRAMEWORKS := $(patsubst tests/frameworks/requirements/%.txt,.venv-frameworks/%/installed,$(wildcard tests/frameworks/requirements/*.txt))
UV := .venv-frameworks/uv/bin/uv
LOOPBACK_ONLY := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh
BENCHES := bench $(addprefix bench-,ab checks cluster compare coverage judges monitor no-effect pytest real report scale soak stats)

.PHONY: demo test lint test-frameworks test-live test-newest docs site promises $(BENCHES)

demo: .venv/installed
	$(BIN)/nofluke run examples/refunds/suite.yaml --seed 1

test: .venv/installed-dev
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Frameworks call out even with their telemetry off. This needs Linux, `unshare` and `ip`.
test-frameworks: .venv/installed-dev $(FRAMEWORKS)
	$(LOOPBACK_ONLY) $(BIN)/pytest -m frameworks tests/frameworks $(ARGS)

test-live: .venv/installed-dev $(LIVE)/installed
	NOFLUKE_TEST_TRANSFORMERS=$(abspath $(LIVE))/bin/transformers $(BIN)/pytest -m live $(ARGS)

test-newest:
	.ci/newest-python

docs: .venv/installed-dev
	$(BIN)/python scripts/reference.py

site: .venv/installed-dev
	$(BIN)/mkdocs build --strict

promises: .venv/installed-dev
	$(BIN)/python tests/promises/surface.py

bench: SCRIPTS = overhead
bench-ab: SCRIPTS = ab_looks ab_memory
bench-checks: SCRIPTS = hidden_falls
bench-cluster: SCRIPTS = cluster
bench-compare: SCRIPTS = compare_speed
bench-coverage: SCRIPTS = interval_coverage
bench-judges: SCRIPTS = corrected_rate
bench-monitor: SCRIPTS = monitor_alerts
bench-no-effect: SCRIPTS = no_effect
bench-pytest: SCRIPTS = marked_tests
bench-real: SCRIPTS = real_agents
bench-report: SCRIPTS = report_size
bench-scale: SCRIPTS = scale
bench-soak: SCRIPTS = soak
bench-stats: SCRIPTS = regressions

bench-cluster bench-pytest bench-report: .venv/installed-dev
$(BENCHES): .venv/installed
	for script in $(SCRIPTS); do $(BIN)/python benchmarks/$$script.py || exit; done

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

# The model server is large, and has an environment of its own so that it pins nothing in ours.
$(LIVE)/installed: tests/live/requirements.txt
	$(PYTHON) -m venv $(LIVE)
	$(LIVE)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

# The frameworks' pins conflict, so each has an environment. uv installs them in a fraction of pip's time.
.venv-frameworks/%/installed: tests/frameworks/requirements/%.txt pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(abspath $(BIN))/python $(@D)
	$(UV) pip install --quiet --system-certs --python $(@D) -r $< -e '.[otel]'
	touch $@

$(UV):
	$(PYTHON) -m venv .venv-frameworks/uv
	.venv-frameworks/uv/bin/pip install --quiet --disable-pip-version-check uv==0.13.15
