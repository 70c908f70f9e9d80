"""The replacements for scikit-learn's neighbour estimators."""
