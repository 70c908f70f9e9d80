"""Class priors other than the training rows' own proportions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.validation import as_sizes
from vicinal.learn.labels import Labels

# Equal votes can differ by this share once a count is multiplied by a prior over a class size.
PRIOR_ROUNDING = 4 * np.finfo(np.float64).eps


def check_priors(class_prior: Any, classes: NDArray) -> NDArray | None:
    if class_prior is None:
        return None
    if isinstance(class_prior, str):
        return np.ones(len(classes))
    # A pandas Series, as from value_counts, is keyed by label like a dict.
    if hasattr(class_prior, "keys"):
        absent = [label for label in classes.tolist() if label not in class_prior]
        if absent:
            raise ValueError(f"class_prior has no entry for the classes {absent}")
        class_prior = [class_prior[label] for label in classes.tolist()]
    priors = as_sizes(class_prior, "class_prior")
    if priors.shape != classes.shape or not (np.isfinite(priors) & (priors > 0)).all():
        raise ValueError(
            f"class_prior must be a positive number for each of the {len(classes)} classes, "
            f"got {class_prior}"
        )
    return priors


def prior_shares(labels: Labels, priors: NDArray | None = None) -> NDArray:
    """Return the probability of each class when nothing is known of a query."""
    shares = labels.sizes if priors is None else priors * (labels.sizes > 0)
    return shares / shares.sum()


def apply_priors(votes: NDArray, priors: NDArray, class_sizes: NDArray) -> NDArray:
    """Return prior * votes / class size, with ties for the lead kept exact."""
    votes = votes * (priors / np.maximum(class_sizes, 1))
    lead = votes.max(axis=1, keepdims=True)
    return np.where(votes >= lead * (1 - PRIOR_ROUNDING), lead, votes)
