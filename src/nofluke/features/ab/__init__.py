"""`nofluke ab` and `nofluke.assign`: A/B tests on production traffic."""
