"""Vectors, arrays, jobs and CPU detection, on which the rest of the core stands."""
