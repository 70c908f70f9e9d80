"""Brute force: the plain scan, and the searches of bits and of byte gaps."""
