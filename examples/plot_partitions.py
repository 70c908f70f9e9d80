"""Three ways to divide the plane: Voronoi cells, a k-d tree's leaves and Elias's buckets."""

from lectures import multimodal, panels, show_or_save

import vicinal

left, middle, right = panels(1, 3)
X, y = multimodal(30, spread=0.5)
vicinal.plot.voronoi(X, y, ax=left).set_title("Voronoi cells")
vicinal.plot.partition(vicinal.KDTree(X), X, points_per_cell=2, ax=middle).set_title("k-d tree")
vicinal.plot.partition(vicinal.EliasGrid(X), X, points_per_cell=2, ax=right).set_title("Grid")
show_or_save()
