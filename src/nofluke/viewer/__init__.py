"""The local web app of `nofluke view`. It serves the HTML report's pages for every run in the store."""
