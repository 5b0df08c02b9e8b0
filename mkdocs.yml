site_name: nofluke
site_description: Test AI agents many times over, and tell a real change from luck.

theme:
  name: readthedocs
  highlightjs: false # It would be fetched from a third party. Pygments highlights the code instead.
  navigation_depth: 2
extra_css: [site.css]

markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}
  - toc: {permalink: true}

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
      - glossary.md
  - Writing tests:
      - guides/suites.md
      - guides/checks.md
      - guides/judges.md
      - guides/calibration.md
      - guides/audit.md
      - guides/python.md
      - guides/pytest.md
  - Kinds of application:
      - guides/conversations.md
      - guides/retrieval.md
      - guides/classifiers.md
      - guides/images.md
  - Connecting an agent:
      - guides/agents.md
      - guides/models.md
      - guides/http.md
      - guides/capture.md
      - guides/traces.md
      - guides/isolation.md
  - Catching regressions:
      - guides/baselines.md
      - guides/against.md
      - guides/bisect.md
      - guides/comparing.md
      - guides/other-tools.md
      - guides/ci.md
  - Paying less:
      - guides/trials.md
      - guides/replay.md
      - guides/race.md
  - Results:
      - guides/runs.md
      - guides/reports.md
      - guides/viewer.md
      - guides/notebooks.md
  - Prompts and skills:
      - guides/optimize.md
      - guides/skills.md
      - guides/prompt-spec.md
  - In production:
      - guides/monitor.md
      - guides/ab.md
      - guides/keep.md
  - Scaling and extending:
      - guides/dask.md
      - guides/plugins.md
  - Concepts:
      - concepts/gates.md
      - concepts/statistics.md
      - concepts/sequential.md
      - concepts/error-rates.md
      - concepts/faults.md
      - concepts/secrets.md
      - concepts/architecture.md
  - Reference:
      - Commands: reference/cli.md
      - reference/suite.md
      - Built-in checks: reference/checks.md
      - reference/matching.md
      - reference/data-files.md
      - reference/trace-formats.md
      - reference/providers.md
      - reference/python.md
      - reference/json.md
      - reference/environment.md
      - reference/limits.md
      - reference/performance.md
