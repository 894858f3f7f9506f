"""The estimators only translate: X and y to a table, and the model's margins to scikit-learn's arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from lrcore.columns.column import Column
from lrcore.columns.labels import boolean_spellings, label_text, tokens_that_mean_missing
from lrcore.columns.levels import loosely
from lrcore.columns.names import folded
from lrcore.dataset import block_rows
from lrcore.errors import DataError
from lrcore.formula import parse_formula
from lrcore.model.model import GLM, LINEAR, LOGISTIC
from lrcore.score.margins import Margins, Tally
from lrcore.score.scorer import predicted_classes
from lrcore.terms.numbers import Line, Missing
from lrcore.terms.ragged import SparseVector
from lrspark import api
from lrspark.scoring import Request
from lrspark.sklearn.inputs import Layout, checked
from lrspark.sources.memory import unicode_checked


def _unused(name: str, table: pa.Table) -> str:
    taken = set(map(folded, table.column_names))
    while folded(name) in taken:
        name += "_"
    return name


def _target_name(y: Any, formula: Any) -> str:
    """A search or a pipeline may pass y on as an array, whatever the formula calls it."""
    name = (isinstance(formula, str) and parse_formula(formula).target) or getattr(y, "name", None)
    return name if name and isinstance(name, str) else "y"


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise DataError(f"sample_weight must have the shape {(rows,)}, not {weights.shape}.")
    if not weights.any():
        raise DataError("Every sample weight is zero. Give some rows a weight above it.")
    return weights


def _labels(classes: np.ndarray) -> list[Any]:
    """For the model: the classes or, if it would read some as missing or as one class, their positions."""
    texts = list(map(label_text, classes.tolist()))
    are_distinct = len(set(map(loosely, texts))) == len(texts) and not boolean_spellings(texts)
    is_readable = classes.dtype.kind in "biufUO" and are_distinct and not tokens_that_mean_missing(texts)
    return classes.tolist() if is_readable else list(range(len(classes)))


@dataclass(kw_only=True, repr=False, eq=False)
class _Estimator(BaseEstimator):
    l2: Any = None
    l1: Any = None
    shape: str | None = None
    formula: str | None = None
    reference: Any = None
    features: Any = None
    exclude: Any = None
    numeric: Any = None
    categorical: Any = None
    text: Any = None
    date_format: str | None = None
    max_levels: int | None = None
    missing: str = "indicator"
    clip: bool = False
    offset: str | None = None
    intercept: bool = True
    increasing: Any = None
    decreasing: Any = None
    folds: int | None = None
    holdout: float | None = None
    holdout_time: str | None = None
    holdout_group: str | None = None
    robust: bool = False
    cluster: str | None = None
    seed: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[pa.Table, np.ndarray, np.ndarray | None]:
        self.__dict__.pop("model_", None)  # a failed fit must not leave the last model with new columns
        X, y = checked(self, X, is_fitting=True), column_or_1d(y, warn=True)
        if pandas.isna(y).any():
            raise DataError("Input y contains NaN or another missing value. Drop those rows.")
        assert_all_finite(y, input_name="y")
        check_consistent_length(X, y)
        self._layout = Layout.of(X)
        return self._layout.table(X), y, None if sample_weight is None else _weights(sample_weight, len(y))

    def _train(
        self, kind: str, table: pa.Table, name: str, y: pa.Array, weights: np.ndarray | None, **keywords: Any
    ) -> None:
        keywords["target"] = _unused(name, table)
        table = table.append_column(keywords["target"], y)
        if weights is not None:
            keywords["weight"] = _unused("sample_weight", table)
            table = table.append_column(keywords["weight"], pa.array(weights))
        self.model_ = api.train(kind, table, **self.get_params() | keywords)

    def _margins(self, X: Any) -> np.ndarray:
        """(rows, outputs)."""
        check_is_fitted(self)
        table = self._layout.table(checked(self, X, is_fitting=False), set(self.model_.needed_columns))
        margins = np.empty((table.num_rows, len(self.model_.intercepts)))
        tally, step = Tally(), block_rows(table.num_columns)
        for start in range(0, table.num_rows, step):
            parts = Margins(self.model_, table.slice(start, step))
            margins[start : start + step] = parts.total()
            tally = tally + parts.tally if start else parts.tally
        Request(self.model_).approve(tally)
        return margins

    def _slopes(self) -> np.ndarray:
        """(outputs, columns of X). A column that was left out has the slope 0."""
        check_is_fitted(self)
        slopes = np.zeros((self.n_features_in_, len(self.model_.intercepts)))
        places = {name: place for place, name in enumerate(self._layout.names)}
        for term, span in self.model_.encoding:
            if isinstance(term, Missing):
                continue
            is_straight = isinstance(term, Line | SparseVector) and type(term.column) is Column
            if not is_straight or (term.width > 1 and not self._layout.is_sparse):
                raise AttributeError(
                    f"coef_ has one slope for each column, and this model has terms such as "
                    f"{term.names()[0]!r}. Read model_.coefficients, or fit numbers with shape='lines'."
                )
            place = places[term.inputs[0].name]
            slopes[place : place + term.width] = self.model_.slopes[span]
        return slopes.T


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, _Estimator):
    """`lrspark.train_logistic`, whose keywords are the parameters. The fitted model is `model_`."""

    class_weight: Any = None
    select: str = "log_loss"
    threshold: float | str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, values, weights = self._read(X, y, sample_weight)
        check_classification_targets(values)
        self.classes_, codes = np.unique(values, return_inverse=True)
        labels = _labels(self.classes_)
        with unicode_checked("y"):
            target = pa.array(labels).take(codes)
        keywords = {"positive": labels[1] if len(labels) == 2 else None}
        if isinstance(self.class_weight, dict):
            keywords["class_weight"] = None
            weights = compute_sample_weight(self.class_weight, values) * (1 if weights is None else weights)
        self._train(LOGISTIC, table, _target_name(y, self.formula), target, weights, **keywords)
        # The model has its own order of classes, and lacks any whose rows have no weight.
        places = {label_text(label): place for place, label in enumerate(labels)}
        self._places = np.array([places[label_text(label)] for label in self.model_.classes])
        return self

    def _by_class(self, values: np.ndarray, first: Any, absent: float) -> np.ndarray:
        """A column for each of `classes_`. A model of two classes has none for its `first`."""
        result = np.full((len(values), len(self.classes_)), absent)
        result[:, self._places[:1]] = first
        result[:, self._places[-values.shape[1] :]] = values
        return result

    def _by_output(self, values: np.ndarray, absent: float) -> np.ndarray:
        return values if len(self.classes_) == 2 else self._by_class(values, 0, absent)

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of `classes_[1]` or, of three or more classes, the margin of each."""
        margins = self._by_output(self._margins(X), -np.inf)
        return margins[:, 0] if len(self.classes_) == 2 else margins

    def predict_proba(self, X: Any) -> np.ndarray:
        margins = self._margins(X)
        mean = self.model_.family.mean
        return self._by_class(mean(margins), mean(-margins[:, :1]), 0.0)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        margins = self._margins(X)
        return self.classes_[self._places[predicted_classes(self.model_, self.model_.family.mean(margins))]]

    @property
    def coef_(self) -> np.ndarray:
        return self._by_output(self._slopes().T, 0.0).T

    @property
    def intercept_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._by_output(self.model_.intercepts[None], -np.inf)[0].copy()


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, _Estimator):
    """`lrspark.train_linear` or, with a `family`, `train_glm`. The fitted model is `model_`."""

    family: str | None = None
    power: float | None = None
    exposure: str | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family is not None
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, values, weights = self._read(X, y, sample_weight)
        kind = LINEAR if self.family is None else GLM
        self._train(kind, table, _target_name(y, self.formula), pa.array(values.astype(float)), weights)
        return self

    def predict(self, X: Any) -> np.ndarray:
        margins = self._margins(X)
        return self.model_.family.mean(margins)[:, 0]

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes()[0]

    @property
    def intercept_(self) -> float:
        check_is_fitted(self)
        return float(self.model_.intercept)
