"""Listing and counting pairs of points, leaf against leaf."""
