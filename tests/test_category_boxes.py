import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from vicinal import CategoryBoxClassifier, build_index

R = np.random.default_rng


def size(box):
    return (box[1] - box[0]).sum()


def gap(box, x):
    return (np.maximum(box[0] - x, 0) + np.maximum(x - box[1], 0)).sum()


def ranked(boxes, x):
    return sorted(range(len(boxes)), key=lambda i: (gap(boxes[i], x), size(boxes[i])))


def extent(rows):
    distances = abs(rows - rows[0]).sum(axis=1)
    return min(np.ptp(rows, axis=0).sum(), 5 * np.exp(np.log(distances[distances > 0]).mean()))


def learn(X, y, vigilance):
    boxes, labels = [np.array([X[0], X[0]])], [y[0]]
    for n, (x, label) in enumerate(zip(X, y, strict=True), 1):
        order = ranked(boxes, x)
        winner = order[0]
        if gap(boxes[winner], x) == 0 and (labels[winner] == label or size(boxes[winner]) == 0):
            continue
        grown = [np.array([np.minimum(box[0], x), np.maximum(box[1], x)]) for box in boxes]
        for i in (i for i in order if labels[i] == label):
            beats_winner = labels[winner] == label or size(grown[i]) < size(grown[winner])
            if beats_winner and size(grown[i]) <= (1 - vigilance) * extent(X[:n]):
                boxes[i] = grown[i]
                break
        else:
            boxes.append(np.array([x, x]))
            labels.append(label)
    return boxes, labels


def noisy_table(levels, n=400):
    rng = R(0)
    X = rng.integers(levels, size=(n, 2)).astype(float)
    return X, np.where(rng.random(n) < 0.05, 2, X.sum(axis=1) > levels)


@pytest.mark.parametrize("levels", [6, 40, 10**9])
@pytest.mark.parametrize("vigilance", [0, 0.61, 0.87])
def test_equals_the_definition(levels, vigilance):
    X, y = noisy_table(levels)
    boxes, labels = learn(X, y, vigilance)
    model = CategoryBoxClassifier(vigilance).fit(X, y)
    assert_array_equal(model.boxes_, boxes)
    assert_array_equal(model.box_labels_, labels)
    Q = np.vstack([X[:50], R(1).integers(-levels // 2, 2 * levels, (100, 2))])
    assert_array_equal(model.predict(Q), [labels[ranked(boxes, q)[0]] for q in Q])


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
    assert max(map(size, boxes)) < 500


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
