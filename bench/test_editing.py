"""Editing and condensing, beside imbalanced-learn."""

import pytest
from imblearn.under_sampling import CondensedNearestNeighbour, EditedNearestNeighbours
from labelled import table

import vicinal

TABLES = ["vowel", "pendigits", "letter", "magic", "skin"]
CONDENSERS = [vicinal.HartCondenser, vicinal.RitterCondenser]


def resampling(sampler, data):
    return lambda: sampler.fit_resample(*data)


def peer_editors(data, **arguments):
    """On small tables the peer is faster without its threads."""
    return {
        f"imbalanced-learn, n_jobs={n_jobs}": resampling(
            EditedNearestNeighbours(sampling_strategy="all", n_jobs=n_jobs, **arguments), data
        )
        for n_jobs in (1, -1)
    }


@pytest.mark.parametrize("name", TABLES)
def test_wilson_editing(race, name):
    data = table(name)
    race(resampling(vicinal.WilsonEditor(), data), peer_editors(data, kind_sel="mode"), target=10)


@pytest.mark.parametrize("name", ["vowel", "skin"])
def test_interior_pruning(race, name):
    data = table(name)
    race(
        resampling(vicinal.InteriorPruner(), data),
        peer_editors(data, n_neighbors=10),
        note="the peer keeps the rows that we drop",
    )


@pytest.mark.parametrize(
    ("name", "n_rows", "peer_rows"),
    [("magic", 1000, 1000), ("magic", None, 2000), ("skin", None, 30_000)],
    ids=["magic, 1,000 rows", "magic", "skin"],
)
@pytest.mark.parametrize("condenser", CONDENSERS)
def test_condensing_two_classes(race, condenser, name, n_rows, peer_rows):
    data, sample = table(name, n_rows), table(name, peer_rows)
    factor = len(data[1]) / peer_rows
    race(
        resampling(condenser(), data),
        {"imbalanced-learn": resampling(CondensedNearestNeighbour(random_state=0), sample)},
        target=100,
        scale={"imbalanced-learn": factor},
        note="" if factor == 1 else "the peer's time is scaled linearly, but grows faster",
    )


@pytest.mark.parametrize("name", ["vowel", "letter"])
@pytest.mark.parametrize("condenser", CONDENSERS)
def test_condensing_many_classes(race, condenser, name):
    data = table(name)
    race(
        resampling(condenser(), data),
        {"imbalanced-learn": resampling(CondensedNearestNeighbour(random_state=0), data)},
        target=100,
        note="the peer separates each class from the smallest only",
    )
