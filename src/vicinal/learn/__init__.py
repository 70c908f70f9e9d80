"""Estimators built on the indexes, one subject a file."""
