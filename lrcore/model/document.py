"""The model file: one versioned JSON document. Reading it builds plain data and never runs code."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from lrcore.columns.column import DENSE_KINDS
from lrcore.encode.encoding import Encoding
from lrcore.encode.features import SPARSE_FEATURES, DenseFeature, SparseFeature, Text
from lrcore.errors import DataError
from lrcore.model.model import KINDS, LOGISTIC, SIMPLE, Model

FORMAT = "lrspark model"
VERSION = 1

_GROUPS_AT_ONCE = 1000
_PLAIN_FIELDS = ("kind", "target", "threshold", "weight", "offset", "if_missing", "groups", "details")


def _sparse_kinds() -> dict[str, type[SparseFeature]]:
    """Every kind of sparse feature that a model file may name."""
    from lrcore.mahout.features import HashedText, HashedWord

    return SPARSE_FEATURES | {kind.kind: kind for kind in (HashedWord, HashedText)}


def _laid_out(value: Any, depth: int, indent: str = "") -> str:
    """JSON with one member a line down to `depth`. Python's own indenting is ten times slower."""
    inner = indent + " "
    if depth and isinstance(value, dict) and value:
        members = [f"{_laid_out(key, 0)}: {_laid_out(item, depth - 1, inner)}" for key, item in value.items()]
        return "{\n" + inner + f",\n{inner}".join(members) + f"\n{indent}}}"
    if depth and isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + inner + f",\n{inner}".join(map(_compact, value)) + f"\n{indent}]"
    return _compact(value)


_compact = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def to_json(model: Model) -> str:
    return "".join(json_pieces(model))


def json_pieces(model: Model) -> Iterator[str]:
    """As text, groups take many times the memory of their arrays, so they come a few at a time."""
    before, _, after = _without_groups(model).partition('\n "groups": [')
    yield f'{before}\n "groups": ['
    groups, separator = iter(model.groups), "\n  "
    while batch := list(islice(groups, _GROUPS_AT_ONCE)):
        yield separator + ",\n  ".join(map(_compact, batch))
        separator = ",\n  "
    yield ("\n " if model.groups else "") + after


def _without_groups(model: Model) -> str:
    features = []
    for feature in model.encoding.features:
        entry = {"name": feature.name, "kind": feature.kind, **feature.to_json()}
        entry["coefficients"] = model.slopes[model.encoding.spans[feature.name]].T.tolist()
        if feature.name in model.typical:
            entry["typical"] = model.typical[feature.name].tolist()
        features.append(entry)
    document = {"format": FORMAT, "version": VERSION, "kind": model.kind, "target": model.target}
    document |= {"classes": list(model.classes), "intercept": model.intercepts.tolist(), "features": features}
    document |= {"spreads": model.spreads.tolist(), "by": list(model.by)}
    document |= {name: getattr(model, name) for name in _PLAIN_FIELDS}
    return _laid_out(document | {"groups": []}, depth=2) + "\n"


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds {name}")


def _model(document: dict[str, Any]) -> Model:
    intercepts = np.array(document["intercept"], float).reshape(-1)
    entries = sorted(document["features"], key=lambda entry: entry["kind"] not in DENSE_KINDS)
    dense = tuple(DenseFeature.from_json(entry) for entry in entries if entry["kind"] in DENSE_KINDS)
    sparse = tuple(_sparse_kinds()[entry["kind"]].from_json(entry) for entry in entries[len(dense) :])
    encoding = Encoding(dense, sparse)
    slopes = [
        np.array(entry["coefficients"], float).reshape(len(intercepts), feature.width).T
        for entry, feature in zip(entries, encoding.features, strict=True)
    ]
    model = Model(
        encoding=encoding,
        intercepts=intercepts,
        slopes=np.concatenate([np.empty((0, len(intercepts))), *slopes]),
        classes=tuple(document["classes"]),
        by=tuple(document["by"]),
        spreads=np.array(document["spreads"], float).reshape(encoding.width if document["spreads"] else 0),
        typical={
            entry["name"]: np.array(entry["typical"], float).reshape(intercepts.shape)
            for entry in entries
            if "typical" in entry
        },
        **{name: document[name] for name in _PLAIN_FIELDS},
    )
    _check_shape(model)
    _check_values(model)
    return model


def _check_shape(model: Model) -> None:
    classes, encoding = len(model.classes), model.encoding
    if model.kind not in KINDS or (classes < 2 if model.kind == LOGISTIC else classes):
        raise ValueError("its kind and its classes do not fit")
    if len(model.intercepts) != (classes if classes > 2 else 1):
        raise ValueError("its intercepts and its classes do not fit")
    if not isinstance(model.details, dict) or not isinstance(model.groups, list):
        raise ValueError("its details or groups are not as written")
    if bool(model.by) != bool(model.groups) or (model.by and classes):
        raise ValueError("its groups and the columns that name them do not fit")
    if len(encoding.spans) < len(encoding.features):
        raise ValueError("a column is there twice")
    if any(len(feature.terms()) != feature.width for feature in encoding.dense):
        raise ValueError("a column has the wrong number of terms")
    if encoding.limits and any(len(side) != len(encoding.fill) for side in encoding.limits):
        raise ValueError("only some columns have limits")
    if model.kind == SIMPLE and not {"attribute", "slope"} <= model.details.keys():
        raise ValueError("its attribute is not named")


def _check_values(model: Model) -> None:
    encoding = model.encoding
    names = [model.target, *model.by, *encoding.spans]
    optional = [model.weight, model.offset, *(column.date_format for column in encoding.dense_columns)]
    optional += [feature.reference for feature in encoding.categorical]
    if not all(isinstance(name, str) for name in names + [name for name in optional if name is not None]):
        raise ValueError("a name is not text")
    if model.classes and {*map(type, model.classes)} not in ({str}, {int}, {float}, {bool}):
        raise ValueError("its classes are not labels of one type")
    if any(isinstance(label, int) and abs(label) >= 2**63 for label in model.classes):
        raise ValueError("a class is too large a number")
    if not 0 <= model.threshold <= 1:
        raise ValueError("its threshold is not a probability")
    numbers = [model.intercepts, model.slopes, model.spreads, encoding.fill, *(encoding.limits or ())]
    numbers += model.typical.values()
    numbers += [feature.idf for feature in encoding.sparse if isinstance(feature, Text)]
    if model.groups or model.kind == SIMPLE:
        table = model.group_table
        numbers += [
            table.intercepts,
            table.slopes,
            table.fills,
            *([table.if_missing] if model.kind == SIMPLE else []),
        ]
    if not all(np.isfinite(values).all() for values in numbers):
        raise ValueError("a coefficient is not a finite number")


def from_json(text: str, name: str = "The model") -> Model:
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not a model file, or is cut off: {error}. Train it again.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not an lrspark model. Give the file that `lrspark train --model` wrote.")
    if (version := document.get("version")) != VERSION:
        raise DataError(f"{name} has format {version!r}, and this release reads {VERSION}. Upgrade lrspark.")
    try:
        return _model(document)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{name} is damaged ({type(error).__name__}: {error}). Train it again.") from None
