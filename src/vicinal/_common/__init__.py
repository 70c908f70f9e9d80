"""Helpers that know nothing of indexes or estimators, and serve both."""
