"""What a pickled estimator holds."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from write_archive import LABELS, Q, X, answers, fitted

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore:p=0.5")


class Annotated(vicinal.KNeighborsClassifier):
    def __getstate__(self):
        state = super().__getstate__()
        del state["scratch"]
        return state


def modules_named_by(stored):
    modules = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Listener(io.BytesIO(pickle.dumps(stored))).load()
    return modules


def test_pickles_name_only_public_classes():
    modules = modules_named_by([stored for _, stored, _ in fitted() if hasattr(stored, "fit")])
    assert {name for name in modules if "vicinal" in name} == {"vicinal"}


def test_a_read_only_memory_map_answers_alike(tmp_path):
    for name, stored, form in fitted():
        joblib.dump(stored, tmp_path / name)
        mapped = joblib.load(tmp_path / name, mmap_mode="r")
        np.testing.assert_equal(answers(mapped, form), answers(stored, form), err_msg=name)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "nan_euclidean"])
def test_the_rows_are_stored_once(metric):
    rows = np.random.default_rng(0).random((2000, 64))
    search = vicinal.NearestNeighbors(metric=metric).fit(rows)
    search.kneighbors(rows[:200])
    assert len(pickle.dumps(search)) < 1.1 * rows.nbytes


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_subclasses_and_their_attributes_survive(duplicate):
    model = Annotated().fit(X, LABELS)
    model.note, model.scratch = "kept", "dropped"
    restored = duplicate(model)
    assert type(restored) is Annotated
    assert vars(restored).keys() == vars(model).keys() - {"scratch"}
    assert restored.note == "kept"
    assert_array_equal(restored.predict_proba(Q), model.predict_proba(Q))


def test_a_record_from_a_newer_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("vicinal.learn.estimator.RECORD_VERSION", 1000)
        stored = pickle.dumps(vicinal.KNeighborsClassifier())
    with pytest.raises(ValueError, match="newer vicinal"):
        pickle.loads(stored)
