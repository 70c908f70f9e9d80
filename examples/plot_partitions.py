"""Three ways to divide the plane: Voronoi cells, a k-d tree's leaves and Elias's buckets."""

from lectures import multimodal, panels, show_or_save

import vicinal

left, middle, right = panels(1, 3)
vicinal.plot.voronoi(*multimodal(60), ax=left).set_title("Voronoi cells")
X, _ = multimodal(700)
vicinal.plot.partition(vicinal.KDTree(X), X, ax=middle).set_title("k-d tree")
vicinal.plot.partition(vicinal.EliasGrid(X), X, ax=right).set_title("Grid")
show_or_save()
