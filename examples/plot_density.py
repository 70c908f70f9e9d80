"""The estimate k / (n V) in one and two dimensions: spiky at small k, blurred at large k."""

import numpy as np
from lectures import panels, rings, show_or_save
from scipy.stats import norm

import vicinal

rng = np.random.default_rng(0)
line = rng.normal(rng.choice([-2, 2], 2000))[:, None]
plane, _ = rings(2000, spread=0.12)
ticks = np.linspace(-6, 6, 200)

for (top, bottom), k in zip(panels(2, 3).T, [10, "sqrt", 400], strict=True):
    model = vicinal.KNeighborsDensity(k)
    vicinal.plot.density(model.fit(line), line, ax=top).set_title(f"k = {model.k_}")
    top.plot(ticks, (norm.pdf(ticks, -2) + norm.pdf(ticks, 2)) / 2, "k--", label="true")
    top.legend(loc="upper left")
    vicinal.plot.density(model.fit(plane), plane, log=True, resolution=200, ax=bottom)
show_or_save()
