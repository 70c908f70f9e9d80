"""What earlier versions stored still opens, and answers as it did."""

import io
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from processes import run_python
from write_archive import answers

import vicinal

MEMBERS = [
    member
    for archive in sorted(Path(__file__).parent.glob("*.zip"))
    for member in zipfile.Path(archive).iterdir()
    if member.suffix
]


def load(member, folder):
    if member.suffix == ".pickle":
        return pickle.loads(member.read_bytes())
    if member.suffix == ".joblib":
        return joblib.load(io.BytesIO(member.read_bytes()))
    (folder / "index").write_bytes(member.read_bytes())
    return vicinal.load(folder / "index")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: str(member).rpartition("saved/")[2])
def test_it_opens_and_answers_alike(member, tmp_path):
    form, expected = pickle.loads((member.parent / "answers").read_bytes())[member.stem]
    stored = load(member, tmp_path)
    stored_again = pickle.loads(pickle.dumps(stored))
    for found in answers(stored, form), answers(stored_again, form):
        for name, values in expected.items():
            if values.dtype.kind == "f":
                # Powers, logarithms and sines differ in the last bits between platforms.
                np.testing.assert_allclose(found[name], values, rtol=1e-12, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], values, err_msg=name)


def test_an_old_pickle_opens_before_anything_is_imported():
    archive = Path(__file__).with_name("vicinal-0.1.0.zip")
    stored = f"zipfile.ZipFile({str(archive)!r}).read('KNeighborsClassifier.pickle')"
    run = run_python("-c", f"import pickle, zipfile; print(pickle.loads({stored}))")
    assert run.stdout == "KNeighborsClassifier()\n", run.stderr
