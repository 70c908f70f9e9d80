"""Loops that serve only the estimators."""
