from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from vicinal import CategoryBoxClassifier, build_index

R = np.random.default_rng


def sizes(boxes):
    return (boxes[:, 1] - boxes[:, 0]).cumsum(axis=1)[:, -1]  # `sum` adds in another order


def gaps(boxes, x):
    return abs(x - x.clip(boxes[:, 0], boxes[:, 1])).cumsum(axis=1)[:, -1]


def ranked(boxes, x):
    return np.lexsort([sizes(boxes), gaps(boxes, x)])


def extent(rows):
    distances = abs(rows - rows[0]).sum(axis=1)
    typical = np.exp(np.log(distances[distances > 0]).mean())
    return min(np.ptp(rows, axis=0).cumsum()[-1], 5 * typical)


def learn(X, y, vigilance):
    boxes, labels = np.array([[X[0], X[0]]]), y[:1]
    for n, (x, label) in enumerate(zip(X, y, strict=True), 1):
        order, size, gap = ranked(boxes, x), sizes(boxes), gaps(boxes, x)
        winner, grown = order[0], size + gap
        if gap[winner] == 0 and (labels[winner] == label or size[winner] == 0):
            continue
        can_grow = (labels == label) & (grown <= (1 - vigilance) * extent(X[:n]))
        if labels[winner] != label:
            can_grow &= grown < grown[winner]
        if can_grow.any():
            box = boxes[order[can_grow[order]][0]]
            box[:] = np.minimum(box[0], x), np.maximum(box[1], x)
        else:
            boxes, labels = np.vstack([boxes, [[x, x]]]), np.append(labels, label)
    return boxes, labels


def noisy_table(levels, n=400):
    rng = R(0)
    X = rng.integers(levels, size=(n, 2)).astype(float)
    return X, np.where(rng.random(n) < 0.05, 2, X.sum(axis=1) > levels)


def random_table(draw, n_features, n=400):
    return draw(R(0), (n, n_features)), R(1).integers(3, size=n)


def normal(rng, shape):
    return rng.normal(size=shape)


def widening(rng, shape):
    return normal(rng, shape) * 1.3 ** np.arange(shape[0])[:, None]


TABLES = {
    "few values": noisy_table(6),
    "tied": noisy_table(40),
    "untied": noisy_table(10**9),
    "several batches": random_table(normal, 3, n=1100),
    "wide": random_table(normal, 40),
    "heavy tails": random_table(lambda rng, shape: rng.standard_cauchy(shape) ** 3, 4),
    "widening": random_table(widening, 2),
    "narrowing": random_table(lambda rng, shape: widening(rng, shape)[::-1], 2),
    "far from the origin": random_table(lambda rng, shape: 1.7e9 + normal(rng, shape), 3),
    "tiny": random_table(lambda rng, shape: 1e-306 * normal(rng, shape), 3),
    "huge": random_table(lambda rng, shape: 1e300 * normal(rng, shape), 1),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("vigilance", [0, 0.61, 0.87])
def test_equals_the_definition(name, vigilance):
    X, y = TABLES[name]
    boxes, labels = learn(X, y, vigilance)
    model = CategoryBoxClassifier(vigilance).fit(X, y)
    assert_array_equal(model.boxes_, boxes)
    assert_array_equal(model.box_labels_, labels)
    Q = np.vstack([X[:50], (X[:50] + X[-50:]) / 2, X[:50] + 9 * (X[:50] - X[-50:])])
    assert_array_equal(model.predict(Q), [labels[ranked(boxes, q)[0]] for q in Q])


def test_values_whose_sums_could_overflow_are_refused():
    model, huge = CategoryBoxClassifier().fit(np.eye(9), range(9)), 4e307 * np.eye(9)
    with pytest.raises(ValueError, match="overflow"):
        model.predict(huge)
    with pytest.raises(ValueError, match="overflow"):
        model.partial_fit(huge, range(9))


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_loaded_model_goes_on_learning(mmap_mode, tmp_path):
    X, y = TABLES["wide"]
    y = np.r_[y[:200], y[200:] - 1]
    joblib.dump(CategoryBoxClassifier().fit(X[:200], y[:200]), tmp_path / "model")
    model = joblib.load(tmp_path / "model", mmap_mode).partial_fit(X[200:], y[200:])
    whole = CategoryBoxClassifier().fit(X, y)
    assert_array_equal(model.boxes_, whole.boxes_)
    assert_array_equal(model.predict(X + 1), whole.predict(X + 1))


def test_the_smallest_box_wins_and_the_nearest_outside():
    X = [[0, 0], [10, 10], [4, 4], [6, 6], [20, 0]]
    model = CategoryBoxClassifier(0).fit(X, ["outer", "outer", "inner", "inner", "apart"])
    assert model.boxes_.tolist() == [[[0, 0], [10, 10]], [[4, 4], [6, 6]], [[20, 0], [20, 0]]]
    predicted = model.predict([[5, 5], [6, 4], [7, 5], [14, 0], [16, 0]])
    assert predicted.tolist() == ["inner", "inner", "outer", "outer", "apart"]


def test_full_vigilance_keeps_each_distinct_row():
    X, y = noisy_table(6)
    boxes = CategoryBoxClassifier(1).fit(X, y).boxes_
    assert len(boxes) == len(np.unique(X, axis=0))
    assert_array_equal(boxes[:, 0], boxes[:, 1])


@pytest.mark.parametrize("n_calls", [1, 7, 300])
def test_partial_fit_equals_fit(n_calls):
    X, y = R(0).lognormal(size=(300, 20)), np.repeat(["m", "z", "a"], 100)
    whole, model = CategoryBoxClassifier(0.7).fit(X, y), CategoryBoxClassifier(0.7)
    for rows in np.array_split(np.arange(300), n_calls):
        model.partial_fit(X[rows], y[rows])
    assert_array_equal(model.boxes_, whole.boxes_)
    assert_array_equal(model.box_labels_, whole.box_labels_)
    assert_array_equal(model.predict(X + 0.5), whole.predict(X + 0.5))


def test_threads_take_turns_to_learn():
    X, y = R(0).random((16, 1000, 10)), R(1).integers(3, size=(16, 1000))
    model = CategoryBoxClassifier(1).fit(X[0], y[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, X[1:], y[1:]))
    assert len(model.boxes_) == y.size
    assert_array_equal(model.predict(X.reshape(-1, 10)), y.ravel())


def test_partial_fit_lists_declared_classes_and_refuses_another_type():
    model = CategoryBoxClassifier().partial_fit([[0]], [5], classes=[1, 5, 9])
    with pytest.raises(TypeError, match="label"):
        model.partial_fit([[1]], ["a"])
    assert model.classes_.tolist() == [1, 5, 9]
    assert model.predict([[3]]).tolist() == [5]


def test_an_outlier_does_not_lift_the_size_limit():
    X, y = noisy_table(1000)
    X[1] = 1e12
    boxes = CategoryBoxClassifier().fit(np.roll(X, 50, axis=0), np.roll(y, 50)).boxes_
    assert sizes(boxes).max() < 500


@pytest.mark.parametrize("name", ["vowel", "optdigits", "pendigits", "letter", "magic"])
def test_default_is_within_ten_points_of_one_nearest_neighbour(name, real_data):
    data = real_data(name)
    if "X" in data:
        X, Q, y, truth = train_test_split(data["X"], data["y"], random_state=0)
    else:
        X, Q, y, truth = (data[key] for key in ("X_train", "X_test", "y_train", "y_test"))
    one_neighbour = (y[build_index(X).query(Q)[1][:, 0]] == truth).mean()
    model = CategoryBoxClassifier().fit(X, y)
    assert model.score(Q, truth) > one_neighbour - 0.1
    assert len(model.boxes_) < 0.7 * len(X)
