"""`nofluke init`: writes a first suite, and on request a GitHub Actions workflow."""
