"""The rows that each editor and condenser keeps, and the 1-NN regions that they give."""

from lectures import multimodal, panels, show_or_save

import vicinal

X, y = multimodal(900, spread=0.38)
test = multimodal(5000, spread=0.38, seed=1)
edited = vicinal.WilsonEditor().fit_resample(X, y)
subsets = {
    "All": (X, y),
    "Wilson": edited,
    "Interior pruned": vicinal.InteriorPruner().fit_resample(X, y),
    "Hart": vicinal.HartCondenser().fit_resample(X, y),
    "Ritter": vicinal.RitterCondenser().fit_resample(X, y),
    "Wilson, then Hart": vicinal.HartCondenser().fit_resample(*edited),
}

for ax, (title, (X_kept, y_kept)) in zip(panels(2, 3).flat, subsets.items(), strict=True):
    model = vicinal.KNeighborsClassifier(1).fit(X_kept, y_kept)
    vicinal.plot.decision_regions(model, X, ax=ax)
    ax.scatter(*X_kept.T, s=12, c=[f"C{label}" for label in y_kept], ec="white", lw=0.3, zorder=3)
    ax.set_title(f"{title}: {len(y_kept)} rows, {model.score(*test):.0%} right", fontsize=10)
    ax.set(xticks=[], yticks=[])
show_or_save()
