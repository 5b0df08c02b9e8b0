"""`nofluke keep`: turn a failed trial into a regression case."""
