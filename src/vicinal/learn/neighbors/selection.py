"""Choosing k, or k1 in the square-root rule, by validation, with one search per split."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from vicinal._common.progress import progress_bar
from vicinal._common.validation import as_sizes
from vicinal.learn.estimator import public, unfitted_on_failure
from vicinal.learn.inputs import Samples, check_targets
from vicinal.learn.neighbors.candidates import Candidate, Validation
from vicinal.learn.neighbors.classification import KNeighborsClassifier, KNeighborsVote
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.regression import KNeighborsAverage, KNeighborsRegressor
from vicinal.learn.neighbors.supervised import KNeighborsPredictor
from vicinal.learn.rules import choose_k
from vicinal.learn.voting import Weights

N_DEFAULT_K1S = 16
LARGEST_DEFAULT_K1 = 2.0
SELECTION_CONSTRAINTS: dict[str, list] = {
    "k1s": ["array-like", None],
    "n_neighbors": ["array-like", None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
    "progress": ["boolean"],
}


def _first_of_each(values: ArrayLike) -> NDArray:
    return np.sort(np.unique(values, return_index=True)[1])


class K1Selection(KNeighborsPredictor):
    """Scores candidates for k or k1, and predicts with the best."""

    _plain_type: ClassVar[type]
    k1s: ArrayLike | None
    cv: Any
    scoring: Any
    progress: bool

    @unfitted_on_failure
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Score each candidate, then fit to all the rows with the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            For a splitter such as `GroupKFold`.
        """
        X, columns = self._start_fit(X)
        y = check_targets(y, X.shape[0])
        self._fit_targets(y)
        self._fit_search(X, columns)
        candidates = self._candidates()
        self._choose(candidates, self._validate(X, y, groups, candidates))
        return self

    def get_metadata_routing(self) -> Any:
        """Request `groups` if `cv` takes them, unless `set_fit_request` has said otherwise."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            takes_groups = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(takes_groups))
        return request

    def _default_k(self) -> int:
        return int(self.cv_results_["k"][self.best_index_])

    @property
    def best_index_(self) -> int:
        return int(self.cv_results_["rank_test_score"].argmin())

    @property
    def best_params_(self) -> dict[str, Any]:
        return {"n_neighbors": self.k_}

    def _ks_for(self, candidates: NDArray, model: Any, n_samples: int) -> list[int]:
        if self.n_neighbors is not None:
            return candidates.tolist()
        return [choose_k("sqrt", k1, n_samples, model._count_classes()) for k1 in candidates]

    def _candidates(self) -> NDArray:
        """Return the values of k if `n_neighbors` gives them, and otherwise those of k1."""
        if self.n_neighbors is not None:
            if self.k1s is not None:
                raise ValueError("give the candidates as n_neighbors or as k1s, not both")
            ks = np.asarray(self.n_neighbors)
            if ks.ndim != 1 or ks.dtype.kind not in "iu" or ks.size == 0 or ks.min() < 1:
                raise ValueError(
                    f"n_neighbors must be a list of positive integers, got {self.n_neighbors!r}"
                )
            return ks[_first_of_each(ks)]
        if self.k1s is None:
            n_samples = self.n_samples_fit_
            k1s = np.geomspace(n_samples**-0.5, LARGEST_DEFAULT_K1, N_DEFAULT_K1S)
            return k1s[_first_of_each(self._ks_for(k1s, self, n_samples))]
        k1s = as_sizes(self.k1s, "k1s")
        if k1s.ndim != 1 or k1s.size == 0 or not (np.isfinite(k1s) & (k1s > 0)).all():
            raise ValueError(f"k1s must be a list of positive numbers, got {self.k1s!r}")
        return k1s

    def _validate(
        self, X: Samples, y: NDArray, groups: ArrayLike | None, candidates: NDArray
    ) -> NDArray:
        """Return the scores, of shape (n_splits, n_candidates)."""
        if self.cv is None or isinstance(self.cv, LeaveOneOut):
            if groups is not None:
                raise ValueError("leave-one-out takes no groups; set cv to a splitter that does")
            with progress_bar(len(y), self.progress) as bar:
                return np.array([self._score_split(self, X, y, candidates, bar.update)])

        splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups))
        if not splits:
            raise ValueError("cv gave no splits")
        scores = []
        with progress_bar(sum(len(y[test]) for _, test in splits), self.progress) as bar:
            for train, test in splits:
                X_train, X_test = X[train], X[test]
                if self.metric == "precomputed":
                    X_train, X_test = X_train[:, train], X_test[:, train]
                model = self._plain_model().fit(X_train, y[train])
                scores.append(self._score_split(model, X_test, y[test], candidates, bar.update))
        return np.array(scores)

    def _plain_model(self) -> Any:
        """Return an estimator with this one's metric and vote, but no choice of k."""
        shared = self._plain_type().get_params().keys() - {"n_neighbors", "k1"}
        params = {name: getattr(self, name) for name in shared}
        # A split has no column labels, so it takes the weights that were matched to them.
        metric = self._search.metric
        params |= {"metric": metric.name, "p": metric.p, "metric_params": metric.params}
        return self._plain_type(**params | {"feature_weights": metric.feature_weights})

    def _score_split(
        self, model: Any, X: Samples, y: NDArray, candidates: NDArray, advance: Callable
    ) -> list[float]:
        leave_one_out = model is self
        n_train = max(1, model.n_samples_fit_ - leave_one_out)
        ks = self._ks_for(candidates, model, n_train)
        validation = Validation(model, X, leave_one_out, ks, advance)
        scorer = Candidate.score if self.scoring is None else get_scorer(self.scoring)
        scores = {k: float(scorer(Candidate(validation, k), X, y)) for k in set(ks)}
        return [scores[k] for k in ks]

    def _choose(self, candidates: NDArray, scores: NDArray) -> None:
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError("every candidate scored NaN; are the test splits large enough?")
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
        ks = np.array(self._ks_for(candidates, self, self.n_samples_fit_))
        k1s = candidates if self.n_neighbors is None else ks / np.sqrt(self.n_samples_fit_)
        self.k1_ = float(k1s[ranks.argmin()])
        self.best_score_ = float(means[ranks.argmin()])
        self.cv_results_ = {
            "param_k1": k1s,
            "param_n_neighbors": ks,
            "k": ks,
            **{f"split{number}_test_score": row for number, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": ranks,
        }


@public
@document
class KNeighborsClassifierCV(K1Selection, KNeighborsVote):
    """`KNeighborsClassifier` with k, or k1 in k = k1 * sqrt(n), chosen by validation.

    One search per split, at the largest k, serves all the candidates. With `k1s`, each split takes
    k from its own training size.

    Parameters
    ----------
    %(selection)s
    %(weights)s
    %(vote)s
    %(feature_weights)s
    %(search)s

    Attributes
    ----------
    %(selected)s
    %(classes)s
    %(fitted)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vicinal import KNeighborsClassifierCV
    >>> model = KNeighborsClassifierCV(k1s=[0.2, 1, 8]).fit(*load_iris(return_X_y=True))
    >>> model.k1_, model.k_
    (1.0, 12)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = (
        KNeighborsVote._parameter_constraints | SELECTION_CONSTRAINTS
    )
    _plain_type = KNeighborsClassifier

    def __init__(
        self,
        k1s: ArrayLike | None = None,
        *,
        n_neighbors: ArrayLike | None = None,
        cv: Any = None,
        scoring: Any = None,
        progress: bool = False,
        weights: Weights = "uniform",
        tie_break: str = "smallest",
        class_prior: Any = None,
        feature_weights: ArrayLike | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.k1s = k1s
        self.n_neighbors = n_neighbors
        self.cv = cv
        self.scoring = scoring
        self.progress = progress
        self.weights = weights
        self.tie_break = tie_break
        self.class_prior = class_prior
        self.feature_weights = feature_weights


@public
@document
class KNeighborsRegressorCV(K1Selection, KNeighborsAverage):
    """`KNeighborsRegressor` with k, or k1 in k = k1 * sqrt(n), chosen by validation.

    One search per split, at the largest k, serves all the candidates. With `k1s`, each split takes
    k from its own training size.

    Parameters
    ----------
    %(selection)s
    %(weights)s
    %(feature_weights)s
    %(search)s

    Attributes
    ----------
    %(selected)s
    %(fitted)s

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from vicinal import KNeighborsRegressorCV
    >>> model = KNeighborsRegressorCV(k1s=[0.1, 1, 8]).fit(*load_diabetes(return_X_y=True))
    >>> model.k1_, model.k_
    (1.0, 21)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = (
        KNeighborsAverage._parameter_constraints | SELECTION_CONSTRAINTS
    )
    _plain_type = KNeighborsRegressor

    def __init__(
        self,
        k1s: ArrayLike | None = None,
        *,
        n_neighbors: ArrayLike | None = None,
        cv: Any = None,
        scoring: Any = None,
        progress: bool = False,
        weights: Weights = "uniform",
        feature_weights: ArrayLike | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.k1s = k1s
        self.n_neighbors = n_neighbors
        self.cv = cv
        self.scoring = scoring
        self.progress = progress
        self.weights = weights
        self.feature_weights = feature_weights
