# Fails if the agent is worse than its baseline by more than luck explains.
name: nofluke

on:
  pull_request:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nofluke:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "%PYTHON%"
      - name: Install
        env:
          # nofluke is not on PyPI, and a package of that name there would be someone else's.
          # Say where yours is: git+https://HOST/PATH@COMMIT, or a folder or wheel of this repository.
          NOFLUKE_SOURCE: %SOURCE%
          # The extras that the suite needs, such as "[providers,xlsx]".
          NOFLUKE_EXTRAS: %EXTRAS%
          SUITE_FOLDER: %FOLDER%
        run: |
          case "$NOFLUKE_SOURCE" in
            *://*) pip install "nofluke$NOFLUKE_EXTRAS @ $NOFLUKE_SOURCE" ;;
            ?*) pip install "./$NOFLUKE_SOURCE$NOFLUKE_EXTRAS" ;;
            *) echo "::error::Set the repository variable NOFLUKE_SOURCE to where nofluke is."; exit 2 ;;
          esac
          install_project() {
            if [ -f requirements.txt ]; then
              pip install -r requirements.txt
            elif grep -qs '^\[build-system]' pyproject.toml; then
              pip install .
            elif grep -qs '^\[project]' pyproject.toml && ! pip install .; then
              # It is not a package, so install only what it depends on.
              python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]
          print(*project.get("dependencies", []), sep="\n")' > "$RUNNER_TEMP/dependencies.txt"
              pip install -r "$RUNNER_TEMP/dependencies.txt"
            fi
          }
          install_project
          if [ "$SUITE_FOLDER" != . ]; then cd "./$SUITE_FOLDER"; install_project; fi
      - name: Run the suite
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          %COMMAND%
          --store nofluke-results/runs.db
          --out nofluke-results/report.html
          --out nofluke-results/junit.xml
          --out nofluke-results/summary.md
      - name: Keep the report and the store
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: nofluke-results
          path: nofluke-results
