"""Replacements for ``scipy.spatial.KDTree`` and ``scipy.spatial.cKDTree``."""

from vicinal.spatial.kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
