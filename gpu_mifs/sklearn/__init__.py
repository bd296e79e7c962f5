"""Two selectors and two score functions for scikit-learn."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        "gpu_mifs.sklearn needs scikit-learn 1.6 or later; install gpu_mifs with the extra sklearn"
    ) from error

from gpu_mifs.sklearn.functions import mutual_info_classif, mutual_info_regression
from gpu_mifs.sklearn.selector import MISelector
from gpu_mifs.sklearn.words import WordSelector

__all__ = ["MISelector", "WordSelector", "mutual_info_classif", "mutual_info_regression"]
