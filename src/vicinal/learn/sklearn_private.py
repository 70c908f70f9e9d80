"""Everything that is imported from scikit-learn under a private name, which a release may move."""

from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._mask import _get_mask as get_mask
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = [
    "Interval",
    "StrOptions",
    "check_sample_weight",
    "get_mask",
    "safe_indexing",
    "validate_parameter_constraints",
]
