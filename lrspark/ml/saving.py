"""Estimators and models in Spark's own form of saved stage."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from pyspark.ml.linalg import DenseMatrix, Matrix, Vector
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLWritable

from lrcore.errors import DataError
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.output.publish import hidden_beside, put_in_place
from lrspark.output.storage import explaining

_STATE = "lrspark"  # the key in Spark's metadata document


def _context(spark: Any) -> Any:
    """Spark 3.5's metadata helpers need a SparkContext, and Connect has none."""
    return backend(spark).context


def _as_json(value: Any) -> Any:
    """Bounds are matrices and vectors, which pyspark's writer cannot save."""
    if isinstance(value, Matrix):
        return {"rows": value.toArray().tolist()}
    return value.toArray().tolist() if isinstance(value, Vector) else value


def _from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    rows = np.array(value["rows"], float)
    return DenseMatrix(rows.shape[0], rows.shape[1], rows.ravel(order="F"))


class _Writer(DefaultParamsWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__(instance)
        self._extra = {_STATE: instance._state()}

    def save(self, path: str) -> None:
        if not self.shouldOverwrite:
            self.saveImpl(path)
        elif hadoop := backend(self.sparkSession).hadoop:
            self._replace(path, hadoop)
        else:
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            # A client can delete on the server, but not rename.
            RemoteMLWriter.handleOverwrite(path, True)
            self.saveImpl(path)

    def _replace(self, path: str, storage: HadoopStorage) -> None:
        """MLlib deletes first. Here the old model goes only once the new one is in its place."""
        with explaining(path):
            place = storage.qualified(path)
            draft, previous = hidden_beside(place), hidden_beside(place)
            try:
                self.saveImpl(draft)
                put_in_place(storage, draft, place, previous)
            finally:
                with suppress(OSError):
                    storage.delete(draft)
            storage.delete(previous)

    def saveImpl(self, path: str) -> None:
        given = {param.name: _as_json(value) for param, value in self.instance._paramMap.items()}
        self.saveMetadata(self.instance, path, _context(self.sparkSession), self._extra, given)


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> Any:
        metadata = self.loadMetadata(path, _context(self.sparkSession))
        kind: Any = self.cls
        if metadata["class"] != f"{kind.__module__}.{kind.__name__}":
            raise DataError(f"{path} holds a {metadata['class']}, not a {kind.__name__}. Load it as that.")
        instance = kind._from_state(metadata[_STATE], path)._resetUid(metadata["uid"])
        metadata["paramMap"] = {name: _from_json(value) for name, value in metadata["paramMap"].items()}
        self.getAndSetParams(instance, metadata)
        return instance


class Saved(MLWritable, MLReadable):
    """One JSON document holds the Params and the state."""

    def _state(self) -> dict[str, Any]:
        return {}

    @classmethod
    def _from_state(cls, state: dict[str, Any], path: str) -> Self:
        return cls()

    def write(self) -> _Writer:
        return _Writer(self)

    @classmethod
    def read(cls) -> _Reader:
        return _Reader(cls)  # type: ignore[arg-type]
