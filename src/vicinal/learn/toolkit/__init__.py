"""Density, editing, prototypes, category boxes and feature weights."""
