"""Turn the stored results of runs into rates, comparisons and verdicts."""
