"""Any sequence of updates, saves and copies leaves an index that agrees with the oracle."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from numpy.testing import assert_array_equal

import vicinal

generators = st.integers(0, 2**16).map(np.random.default_rng)
sizes = st.sampled_from([0, 1, 2, 9, 40, 150, 600])


class Lifecycle(RuleBasedStateMachine):
    """The model is every point ever added, by id, and a mask of those still there."""

    def __init__(self, cls, folder):
        super().__init__()
        self.cls, self.path = cls, Path(tempfile.mkdtemp(dir=folder), "index")
        self.earlier = None

    @initialize(
        rng=generators,
        n=sizes,
        d=st.sampled_from([1, 2, 3, 9]),
        p=st.sampled_from([2, 1, 3, np.inf]),
        variant=st.sampled_from([None, "feature_weights", "boxsize"]),
    )
    def build(self, rng, n, d, p, variant):
        self.metric = {"p": p} | ({variant: rng.integers(1, 9, d)} if variant else {})
        self.points = rng.integers(0, 6, (n, d)).astype(np.float32)
        self.live = np.ones(n, bool)
        self.index = self.cls(self.points, **self.metric)

    def draw_points(self, rng, n):
        """Halves, which tie and repeat, or values that float32 would round."""
        shape = n, self.points.shape[1]
        return (
            np.float32(rng.integers(0, 12, shape) / 2)
            if rng.random() < 0.6
            else rng.random(shape) * 6
        )

    @rule(rng=generators, n=sizes)
    def add(self, rng, n):
        points = self.draw_points(rng, n)
        assert_array_equal(self.index.add(points), len(self.live) + np.arange(n))
        self.points, self.live = (
            np.vstack([self.points, points]),
            np.append(self.live, np.ones(n, bool)),
        )

    @rule(rng=generators, share=st.sampled_from([0.02, 0.2, 0.6, 1]), oldest=st.booleans())
    def remove(self, rng, share, oldest):
        ids = np.flatnonzero(self.live)
        ids = (ids if oldest else rng.permutation(ids))[: int(np.ceil(share * len(ids)))]
        self.index.remove(ids)
        self.live = self.live & ~np.isin(np.arange(len(self.live)), ids)

    @rule(rng=generators)
    def fail_to_update(self, rng):
        unknown = rng.choice([len(self.live), *np.flatnonzero(~self.live)])
        with pytest.raises(ValueError, match=str(unknown)):
            self.index.remove([*np.flatnonzero(self.live)[:3], unknown])
        points = self.draw_points(rng, 50)
        points[-1] = np.nan
        with pytest.raises(ValueError, match="row 49"):
            self.index.add(points)

    @rule(mmap=st.booleans(), carry_on_with_loaded=st.booleans())
    def save_and_load(self, mmap, carry_on_with_loaded):
        self.index.save(self.path)
        loaded = vicinal.load(self.path, mmap=mmap)
        self.index, other = (loaded, self.index) if carry_on_with_loaded else (self.index, loaded)
        self.earlier = other, self.points, self.live

    @rule()
    def pickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    @rule()
    def copy(self):
        self.earlier = copy.copy(self.index), self.points, self.live

    @rule(
        rng=generators,
        n=st.sampled_from([1, 3, 60]),
        k=st.sampled_from([1, 5, 70]),
        masked=st.booleans(),
    )
    def query(self, rng, n, k, masked):
        Q, r = self.draw_points(rng, n), rng.integers(0, 5, n) / 2
        mask = rng.random(len(self.live)) < 0.7 if masked else None
        model = {"mask": self.live & mask if masked else self.live, **self.metric}
        assert_array_equal(
            self.index.query(Q, k, mask=mask), oracle.query(self.points, Q, k, **model)
        )
        offsets, ids, distances = oracle.query_radius(self.points, Q, r, **model)
        hits = self.index.query_radius(Q, r, mask=mask)
        assert_array_equal(hits.offsets, offsets)
        assert_array_equal((hits.ids, hits.distances), (ids, distances))
        assert_array_equal(self.index.count_radius(Q, r, mask=mask), np.diff(offsets))

    @precondition(lambda self: len(self.live) < 700)
    @rule()
    def query_self(self):
        expected = oracle.query(self.points, None, 2, mask=self.live, **self.metric)
        assert_array_equal(self.index.query_self(2), [part[self.live] for part in expected])

    @invariant()
    def agrees_with_the_model(self):
        # One query is too few to repay a merge of the segments, so they are searched as they are.
        for index, points, live in filter(
            None, [(self.index, self.points, self.live), self.earlier]
        ):
            Q = np.full((1, points.shape[1]), 2.5)
            assert (type(index), len(index)) == (self.cls, live.sum())
            assert_array_equal(index.ids(), np.flatnonzero(live))
            assert_array_equal(
                index.query(Q, 20), oracle.query(points, Q, 20, mask=live, **self.metric)
            )


@pytest.mark.parametrize("cls", [vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce])
def test_any_history_agrees_with_the_oracle(cls, tmp_path):
    run_state_machine_as_test(
        seed(0)(lambda: Lifecycle(cls, tmp_path)),
        settings=settings(max_examples=40, stateful_step_count=30, deadline=None, database=None),
    )
