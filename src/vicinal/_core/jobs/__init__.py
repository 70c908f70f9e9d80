"""Reductions that run inside a search, so that neighbours are never stored."""
