"""Whole jobs on top of the indexes, which return what neighbours are wanted for."""

from vicinal.jobs.clusters import components, density_clusters, index_for_clusters
from vicinal.jobs.donors import Donors
from vicinal.jobs.surfaces import normals

__all__ = ["Donors", "components", "density_clusters", "index_for_clusters", "normals"]

components.__module__ = normals.__module__ = "vicinal"
