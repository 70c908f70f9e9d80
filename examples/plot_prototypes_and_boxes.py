"""Two summaries of the training rows: a prototype for each cluster, and category boxes."""

from lectures import multimodal, panels, show_or_save
from matplotlib.patches import Rectangle

import vicinal

X, y = multimodal(300)
left, middle, right = panels(1, 3)

for ax, n_prototypes in [(left, 1), (middle, 3)]:
    model = vicinal.NearestPrototypeClassifier(n_prototypes, random_state=0).fit(X, y)
    vicinal.plot.decision_regions(model, X, y, ax=ax).set_title(f"{n_prototypes} for each class")
    ax.scatter(*model.prototypes_.T, color="black", marker="*", zorder=4)

model = vicinal.CategoryBoxClassifier(vigilance=0.75).fit(X, y)
vicinal.plot.decision_regions(model, X, y, ax=right).set_title(f"{len(model.boxes_)} boxes")
for (lower, upper), label in zip(model.boxes_, model.box_labels_, strict=True):
    right.add_patch(Rectangle(lower, *(upper - lower), fill=False, color=f"C{label}", lw=1.5))
show_or_save()
