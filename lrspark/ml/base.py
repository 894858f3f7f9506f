"""What both fitted models do: find margins, and add output columns."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pyspark.ml.linalg import DenseVector, SparseVector
from pyspark.sql import Column, Row

from lrcore.columns.names import Binding
from lrcore.errors import DataError
from lrcore.model.document import from_json, to_json
from lrcore.model.model import Model
from lrcore.score.margins import Margins
from lrspark.ml.margins import PREFIX, straight_slopes, vector_terms, with_margins, with_vector_margins
from lrspark.ml.params import Columns, setter
from lrspark.ml.saving import Saved
from lrspark.provenance import stamped, today
from lrspark.sources.memory import record_to_arrow


class Fitted(Columns, Saved):
    setLabelCol = setter("labelCol")

    def __init__(self, model: Model, features: int) -> None:
        super().__init__()
        self.model = model  # for lrspark.score, evaluate, report, export and save
        self._scoring = model  # with one output for each of MLlib's margins
        self._features = features
        self._summary: Any = None

    def _state(self) -> dict[str, Any]:
        return {"model": to_json(self.model), "features": self._features}

    @classmethod
    def _from_state(cls, state: dict[str, Any], path: str) -> Self:
        rest = {name: value for name, value in state.items() if name != "model"}
        return cls(from_json(state["model"], path), **rest)

    def _trained_by(self, estimator: Columns, frame: Any) -> Self:
        self.model = stamped(self.model, today())
        estimator._copyValues(self._resetUid(estimator.uid))
        self._summary = self._training_summary(frame)
        return self

    @property
    def numFeatures(self) -> int:
        return self._features

    @property
    def hasSummary(self) -> bool:
        return self._summary is not None

    @property
    def summary(self) -> Any:
        if not self.hasSummary:
            raise RuntimeError("A loaded model has no training summary. Use evaluate(dataset).")
        return self._summary

    def _training_summary(self, frame: Any) -> Any:
        raise NotImplementedError

    def _slopes(self) -> np.ndarray:
        if self._given("inputCols"):
            return straight_slopes(self._scoring)
        return vector_terms(self._scoring, self._features)[0]

    def _margins_of(self, value: Any) -> np.ndarray:
        """For one vector or, with inputCols, one Row or dictionary."""
        model = self._scoring
        if self._given("inputCols"):
            record = value.asDict() if isinstance(value, Row) else value
            if not isinstance(record, Mapping):
                raise DataError("This model was trained on inputCols, so it takes a Row or a dictionary.")
            model = model.for_columns(list(record))
            binding = Binding(model.needed_columns, list(record))
            table = record_to_arrow({name: record[name] for name in binding.columns or list(record)[:1]})
            return Margins(model, binding(table)).total()[0]
        if len(value) != self._features:
            raise DataError(f"The model takes {self._features} features, but the vector has {len(value)}.")
        slopes, fill = vector_terms(model, self._features)
        if isinstance(value, SparseVector):
            slopes, fill, values = slopes[value.indices], fill[value.indices], value.values
        else:
            values = value.values if isinstance(value, DenseVector) else np.asarray(value, float)
        return model.intercepts + np.where(np.isfinite(values), values, fill) @ slopes

    def _with_margins(self, frame: Any) -> Any:
        if self._given("inputCols"):
            return with_margins(frame, self._scoring)
        return with_vector_margins(frame, self._scoring, self._vector_field(frame), self._features)

    @staticmethod
    def _with_outputs(frame: Any, outputs: list[tuple[str, Column, Any]]) -> Any:
        """Each output is a name, a column and its ML attributes. As in MLlib, an empty name leaves it out."""
        names, columns = frame.columns, []
        taken = {name.lower() for name in names}
        for name, column, attributes in outputs:
            if name.lower() in taken:
                raise DataError(f"Column {name!r} already exists. Drop it, or give the output another name.")
            if name:
                taken.add(name.lower())
                columns.append(column.alias(name, metadata={"ml_attr": attributes}))
        return frame.select("*", *columns).drop(*(name for name in names if name.startswith(PREFIX)))
