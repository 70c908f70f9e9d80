"""Everything that is imported from scikit-learn under a private name, which a release may move."""

from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

__all__ = ["Interval", "StrOptions", "safe_indexing", "validate_parameter_constraints"]
