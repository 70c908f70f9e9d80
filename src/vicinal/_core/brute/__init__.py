"""Brute force, and the integer screen that rules out most pairs."""
