"""Choosing k1 by repeated random splits, and the regions of the classifier refitted with it."""

import numpy as np
from lectures import multimodal, panels, show_or_save
from sklearn.model_selection import ShuffleSplit

import vicinal

X, y = multimodal(900, spread=0.5)
splits = ShuffleSplit(20, test_size=0.3, random_state=0)
search = vicinal.KNeighborsClassifierCV(k1s=np.geomspace(0.05, 6, 16), cv=splits).fit(X, y)

left, right = panels(1, 2, size=4)
vicinal.plot.k_selection(search, ax=left)
vicinal.plot.decision_regions(search, X, y, ax=right).set_title(f"k = {search.k_}")
show_or_save()
