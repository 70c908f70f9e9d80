"""A noisy axis ruins the kNN rule once it is large; each kind of feature weighting undoes that."""

from lectures import noisy_axis, panels, show_or_save
from sklearn.pipeline import make_pipeline

import vicinal

cases = [("Small noise", 1, "passthrough"), ("Noise x 100", 100, "passthrough")]
for method in ["standardize", "correlation", "mutual_information", "wrapper"]:
    cases.append((f"x 100, {method}", 100, vicinal.FeatureWeighter(method)))

for ax, (title, noise, weighter) in zip(panels(2, 3).flat, cases, strict=True):
    X, y = noisy_axis(noise)
    model = make_pipeline(weighter, vicinal.KNeighborsClassifier()).fit(X, y)
    vicinal.plot.decision_regions(model, X, y, ax=ax)
    ax.set_title(f"{title}: {model.score(*noisy_axis(noise, seed=1)):.0%} right", fontsize=10)
show_or_save()
