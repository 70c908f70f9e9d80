"""Letting a scorer judge each value of k as a model of its own, from one shared search."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from vicinal.learn.inputs import Samples
from vicinal.learn.neighbors.classification import share_right


class Validation:
    """A model's answers on held-out rows for several k. Each kind of answer costs one search."""

    def __init__(
        self, model: Any, X: Samples, leave_one_out: bool, ks: Sequence[int], advance: Callable
    ) -> None:
        self.model = model
        self._X = X
        self._leave_one_out = leave_one_out
        self._ks = sorted(set(ks))
        self._advance = advance
        self._answers: dict[Callable, dict[int, Any]] = {}

    def answer(self, answer_each: Callable, X: Any, k: int) -> Any:
        if X is not self._X:
            if self._leave_one_out:
                raise ValueError("under leave-one-out, `scoring` must predict the X given to it")
            return answer_each(X, [k])[0]
        if answer_each not in self._answers:
            advance = None if self._answers else self._advance
            answers = answer_each(None if self._leave_one_out else X, self._ks, advance)
            self._answers[answer_each] = dict(zip(self._ks, answers, strict=True))
        return self._answers[answer_each][k]


class Candidate(BaseEstimator):
    """What a scorer sees: the model of one split, with one k."""

    def __init__(self, validation: Validation, k: int) -> None:
        self.validation = validation
        self.k = k

    def __sklearn_tags__(self) -> Tags:
        return self.validation.model.__sklearn_tags__()

    @property
    def k_(self) -> int:
        return self.k

    @property
    def classes_(self) -> Any:
        return self.validation.model.classes_

    def predict(self, X: Any) -> NDArray:
        return self.validation.answer(self.validation.model._predict_each, X, self.k)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> Any:
        return self.validation.answer(self.validation.model._predict_proba_each, X, self.k)

    def score(self, X: Any, y: NDArray) -> float:
        return (share_right if is_classifier(self) else r2_score)(y, self.predict(X))
