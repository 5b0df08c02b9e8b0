collect_ignore = ["first_release"]  # Its tests and suites are data, which test_first_release.py runs.
