"""Statistical tests and estimators, as pure functions of counts and sums."""
