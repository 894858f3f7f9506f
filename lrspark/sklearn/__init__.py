"""scikit-learn estimators, for arrays, sparse matrices and tables of raw columns."""

try:
    import pandas  # noqa: F401
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        "lrspark.sklearn needs pandas and scikit-learn 1.6 or later: pip install -U scikit-learn pandas"
    ) from error

from lrspark.sklearn.estimators import Classifier, Regressor

__all__ = ["Classifier", "Regressor"]
