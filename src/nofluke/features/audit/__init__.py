"""`nofluke audit`: grade answers that should be wrong, to see what a suite's checks let through."""
