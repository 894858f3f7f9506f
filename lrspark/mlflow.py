"""An MLflow flavour that also loads as a pyfunc. It holds the model's JSON and our source, and no pickle."""

import io
import os
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from lrcore.columns.levels import MISSING
from lrcore.errors import DataError
from lrcore.model.model import Model
from lrcore.score.scorer import score_fields
from lrspark import api
from lrspark.engines.spark.shipping import PACKAGES, archive
from lrspark.version import __version__

try:
    import mlflow.artifacts
    import mlflow.pyfunc
    import pandas
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema
except ImportError as error:
    raise ImportError(
        "lrspark.mlflow needs pandas and MLflow 3 or later: pip install -U mlflow-skinny pandas"
    ) from error

FLAVOR_NAME = "lrspark"
_FILE = "model.json"
# All that scoring imports. lrspark itself is never required by name, which anyone could publish under.
_LIBRARIES = ("mlflow-skinny", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl")
_OUTPUT_TYPES = {pa.bool_(): "boolean", pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}


def _is_respelt_as_number(level: str) -> bool:
    """As 007 and 1.10 are."""
    try:
        value = float(level)
    except ValueError:
        return False
    return level != str(int(value) if value.is_integer() else value)


def _code_columns(model: Model) -> set[str]:
    """Those whose levels would be lost if MLflow's server guessed their type, as it does in a CSV body."""
    terms = [*(term for term, _ in model.encoding.categorical), *model.encoding.inner_levels]
    levels = [(term.name, [*term.levels, term.reference or MISSING]) for term in terms]
    levels += [(name, [group["key"][place] for group in model.groups]) for place, name in enumerate(model.by)]
    return {name for name, own in levels if any(map(_is_respelt_as_number, own))}


def _signature(model: Model) -> ModelSignature:
    """The model checks its own inputs. MLflow's `double` refuses integers, and its `long` refuses gaps."""
    codes = _code_columns(model)
    inputs = [ColSpec("string" if name in codes else AnyType(), name) for name in model.needed_columns]
    outputs = [ColSpec(_OUTPUT_TYPES[kind], name) for name, kind in score_fields(model)]
    return ModelSignature(Schema(inputs) if inputs else None, Schema(outputs))


def get_default_pip_requirements() -> list[str]:
    return [f"{name}=={version(name).partition('+')[0]}" for name in _LIBRARIES]


def save_model(
    model: Model, path: str | os.PathLike[str], *, mlflow_model: Any = None, signature: Any = None,
    code_paths: Sequence[str] | None = None, extra_pip_requirements: Sequence[str] | None = None,
    **options: Any,
) -> None:  # fmt: skip
    """To a new or empty folder. The keywords are those of `mlflow.pyfunc.save_model`."""
    api.checked_model(model)
    if isinstance(extra_pip_requirements, str):  # the path of a file of them
        extra_pip_requirements = [f"-r {extra_pip_requirements}"]
    if options.get("pip_requirements") is None and options.get("conda_env") is None:
        options["pip_requirements"] = [*get_default_pip_requirements(), *(extra_pip_requirements or ())]
    else:
        options["extra_pip_requirements"] = extra_pip_requirements
    described = mlflow.models.Model() if mlflow_model is None else mlflow_model
    described.add_flavor(FLAVOR_NAME, lrspark_version=__version__, data=f"data/{_FILE}")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(archive())) as code:
        code.extractall(folder, [name for name in code.namelist() if not name.endswith(".pyc")])
        api.save(model, Path(folder, _FILE))
        mlflow.pyfunc.save_model(
            os.fspath(path),
            loader_module=__name__,
            data_path=os.path.join(folder, _FILE),
            code_paths=[*(os.path.join(folder, package) for package in PACKAGES), *(code_paths or ())],
            mlflow_model=described,
            signature=_signature(model) if signature is None else signature or None,
            **options,
        )


def log_model(model: Model, name: str | None = None, artifact_path: str | None = None, **options: Any) -> Any:
    """To the tracking store. Returns MLflow's `ModelInfo`, which has the `model_uri`."""
    api.checked_model(model)
    return mlflow.models.Model.log(artifact_path, sys.modules[__name__], name=name, model=model, **options)


def load_model(model_uri: str | os.PathLike[str], dst_path: str | None = None) -> Model:
    """Reads only the JSON, and runs none of the code that was saved with it."""
    uri = os.fspath(model_uri)
    folder = mlflow.artifacts.download_artifacts(uri, dst_path=dst_path)
    flavours = mlflow.models.Model.load(folder).flavors
    if FLAVOR_NAME not in flavours:
        raise DataError(f"{uri} is not an lrspark model. Load it with mlflow.pyfunc.load_model.")
    return api.load(Path(folder, flavours[FLAVOR_NAME]["data"]))


@dataclass(frozen=True)
class _Pyfunc:
    model: Model

    def get_raw_model(self) -> Model:
        return self.model

    def predict(self, data: Any, params: Any = None) -> pandas.DataFrame:
        return api.score(self.model, pandas.DataFrame(data), keep=())


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by name."""
    return _Pyfunc(api.load(path))
