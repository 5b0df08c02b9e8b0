"""`nofluke monitor`: run a suite on a schedule, and send alerts when it gets worse."""
