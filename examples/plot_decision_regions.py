"""Multimodal classes and rings under k = 1, 5 and 20: a larger k smooths and shades the regions."""

from lectures import multimodal, panels, rings, show_or_save

import vicinal

for row, (X, y) in zip(panels(2, 3, size=3), [multimodal(spread=0.42), rings()], strict=True):
    for ax, k in zip(row, [1, 5, 20], strict=True):
        vicinal.plot.decision_regions(vicinal.KNeighborsClassifier(k).fit(X, y), X, y, ax=ax)
        ax.set(title=f"k = {k}", xticks=[], yticks=[])
show_or_save()
