"""The searches behind the estimators, one for each kind of metric and input."""
