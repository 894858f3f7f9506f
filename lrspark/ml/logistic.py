"""The logistic ensemble, with the Params of MLlib's LogisticRegression."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.sql import functions

from lrcore.columns.labels import refuse_many_classes
from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.errors import DataError
from lrcore.fit.train import train_each, train_logistic
from lrcore.model.model import Model
from lrcore.settings import LINES, SHAPES, Settings
from lrspark.engines.derived import Derived, DerivedSource, scaled
from lrspark.engines.source import Source
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.plans import quoted
from lrspark.hosting import hosting
from lrspark.ml.bounds import ON_COEFFICIENTS, ON_INTERCEPTS, bounds_of, within
from lrspark.ml.logistic_model import LogisticEnsembleModel, LogisticParams
from lrspark.ml.params import Training, field_of, setter
from lrspark.ml.positions import Positions
from lrspark.ml.saving import Saved
from lrspark.opening import open_data

Penalties = Sequence[tuple[float, float]]


class LogisticEnsemble(LogisticParams, Training, ProbabilisticClassifier, Saved):
    """Logistic regression by an ensemble of SGD members, the best of them fitted to its optimum."""

    setFamily = setter("family")
    setSeed = setter("seed")
    setShape = setter("shape")
    setIncreasing, setDecreasing = setter("increasing"), setter("decreasing")
    setSearchRegParam = setter("searchRegParam")
    setLowerBoundsOnCoefficients, setUpperBoundsOnCoefficients = map(setter, ON_COEFFICIENTS)
    setLowerBoundsOnIntercepts, setUpperBoundsOnIntercepts = map(setter, ON_INTERCEPTS)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)._checkThresholdConsistency()

    def _fit(self, dataset: Any) -> LogisticEnsembleModel:
        return _fit_together(dataset, [self])[0]

    def fitMultiple(
        self, dataset: Any, paramMaps: Sequence[Any]
    ) -> Iterator[tuple[int, LogisticEnsembleModel]]:
        """Param maps of lines that differ only in their penalty or thresholds share every pass."""
        models = _fit_together(dataset, [self.copy(params) for params in paramMaps])
        return iter(list(enumerate(models)))  # threads may share a list's iterator

    def _problem(self, frame: Any) -> "_Problem":
        family, is_search = self.getFamily().lower(), self.getSearchRegParam()
        self._require(
            "family", family in ("auto", "binomial", "multinomial"), "auto, binomial or multinomial"
        )
        self._require("regParam", 0 <= self.getRegParam() < math.inf, "0 or more")
        self._require("elasticNetParam", 0 <= self.getElasticNetParam() <= 1, "from 0 to 1")
        for name in ("regParam", "elasticNetParam"):
            self._require(name, not (is_search and self._given(name)), "0 when searchRegParam is on")
        shape = self.getShape().lower()
        self._require("shape", shape in SHAPES, "lines, curves or pairs")
        if bounds := bounds_of(self):
            self._require("shape", shape == LINES, "lines under bounds")
            self._require(
                "inputCols", not self._given("inputCols"), "unset under bounds, which are by position"
            )
            has_rows = family != "multinomial" or len(bounds.low) > 2
            self._require("family", has_rows, "binomial for bounds on two classes, with one row of them")
        for name in ("increasing", "decreasing"):
            self._require(name, self._given("inputCols") or not self._given(name), "unset without inputCols")
        settings = Settings(
            **self._roles(frame),
            shape=shape,
            increasing=self._given("increasing"),
            decreasing=self._given("decreasing"),
            bounds=bounds,
            missing="mean" if shape == LINES else "indicator",
            extrapolates=shape == LINES,
            intercept=self.getFitIntercept(),
            scaling="sample" if self.getStandardization() else "none",
            seed=self.getSeed() % 2**63,
        )
        return _Problem(settings, family, is_search)

    def _penalty(self) -> tuple[float, float]:
        strength, lasso = self.getRegParam(), self.getElasticNetParam()
        return strength * (1 - lasso), strength * lasso


@dataclass(frozen=True)
class _Problem:
    """What fits must have in common to share their passes."""

    settings: Settings
    family: str
    is_search: bool

    def solve(self, frame: Any, source: Source, penalties: Penalties) -> tuple[list[Model], int, bool]:
        """The models, the number of classes, and whether MLlib would use softmax."""
        settings = self.settings
        if settings.weight and settings.scaling == "sample" and any(map(any, penalties)):
            source, settings = _with_effective_weights(frame, source, settings)
        with hosting(source) as context:
            if self.is_search:
                models = [train_logistic(source, settings, context)] * len(penalties)
            else:
                models = _train_each(source, settings, penalties, context)
            classes = self._class_count(frame, models[0])
            is_softmax = classes > 2 or self.family == "multinomial"
            if is_softmax and len(models[0].classes) == 2 and any(l2 for l2, _ in penalties):
                # Softmax over two classes gives each half of the log-odds, which halves the L2 penalty.
                models = _train_each(source, settings, [(l2 / 2, l1) for l2, l1 in penalties], context)
        if settings.bounds:
            models = [within(settings.bounds, model) for model in models]
        return [replace(model, weight=self.settings.weight) for model in models], classes, is_softmax

    def _class_count(self, frame: Any, model: Model) -> int:
        """One more than the highest label, or as many as a StringIndexer declared."""
        labels = list(map(float, model.classes))
        if wrong := [str(label) for label in labels if label < 0 or not label.is_integer()]:
            raise DataError(
                f"Labels must be whole numbers from 0, but {model.target!r} has {listed(wrong)}. "
                "Put a StringIndexer first."
            )
        declared = field_of(frame, model.target).metadata.get("ml_attr", {})
        classes = max(int(max(labels)) + 1, declared.get("num_vals", 0), len(declared.get("vals", ())))
        refuse_many_classes(classes, model.target)
        if self.family == "binomial" and classes > 2:
            raise DataError(
                f"The binomial family takes labels 0 and 1, but {model.target!r} has {classes} classes."
            )
        return classes


def _train_each(source: Data, settings: Settings, penalties: Penalties, context: RunContext) -> list[Model]:
    if settings.shape == LINES:
        return train_each(source, settings, penalties, context)
    # Each penalty leaves its own residuals, and so may ask for other curves and pairs.
    models = {
        (l2, l1): train_logistic(source, replace(settings, l2=(l2,), l1=(l1,)), context)
        for l2, l1 in dict.fromkeys(penalties)
    }
    return [models[penalty] for penalty in penalties]


def _with_effective_weights(frame: Any, source: Source, settings: Settings) -> tuple[Source, Settings]:
    """MLlib's variance takes weights as reliabilities, ours as counts. Summing to Kish's size, they agree."""
    name = field_of(frame, str(settings.weight)).name
    weight = functions.col(quoted(name)).cast("double")
    with backend(frame.sparkSession).job("summing the weights"):
        sums = functions.sum(weight), functions.sum(weight * weight), functions.min(weight)
        total, squares, least = frame.agg(*sums).first()
    if not squares or not math.isfinite(squares) or least < 0:
        return source, settings  # training will name the fault
    field = pa.field(f"{name} (rescaled)", pa.float64())
    columns = [*map(Derived.copy, source.schema), Derived(field, (name,), partial(scaled, total / squares))]
    return DerivedSource(source, columns), replace(settings, weight=field.name)


def _by_position(estimator: LogisticEnsemble, frame: Any) -> tuple[Positions, Source]:
    rows = estimator._unassembled(frame)
    field = estimator._vector_field(rows)
    positions, scan = Positions.of(rows, field), estimator._scan(frame)
    if scan and field.name in scan.assembled:
        return positions, positions.spread_in_tasks(scan)
    return positions, open_data(positions.spread(rows, field), None, {}, ())


def _fit_together(frame: Any, estimators: list[LogisticEnsemble]) -> list[LogisticEnsembleModel]:
    sharing, fitted = defaultdict(list), {}
    for place, estimator in enumerate(estimators):
        sharing[estimator._problem(frame)].append(place)
    for problem, places in sharing.items():
        penalties = [estimators[place]._penalty() for place in places]
        first, positions = estimators[places[0]], None
        if problem.settings.shape != LINES and not first._given("inputCols"):
            positions, source = _by_position(first, frame)
            problem = replace(problem, settings=replace(problem.settings, features=positions.names))
        else:
            source = first._source(frame)
        models, classes, is_softmax = problem.solve(frame, source, penalties)
        for place, model in zip(places, models, strict=True):
            features = positions.width if positions else first._feature_count(frame, model)
            own = LogisticEnsembleModel(
                model, features, classes, is_softmax, positions.vector if positions else None
            )
            own._trained_by(estimators[place], frame)
            if problem.is_search:  # as the regParam that gives the same model
                own._setDefault(
                    regParam=(model.fit.l2 or 0) * (2 if is_softmax and len(model.classes) == 2 else 1)
                )
            fitted[place] = own
    return [fitted[place] for place in range(len(estimators))]
