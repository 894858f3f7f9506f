"""The model file: one versioned JSON document. Reading it builds plain data and never runs code."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from lrcore.errors import DataError
from lrcore.families import FAMILIES, Classes
from lrcore.model.covariance import Covariance
from lrcore.model.fit import Fit
from lrcore.model.migrations import MIGRATIONS
from lrcore.model.model import GLM, LINEAR, SIMPLE, Model, kind_of
from lrcore.terms import hashed, smooth  # noqa: F401  (a model file may name their terms)
from lrcore.terms.encoding import Encoding
from lrcore.terms.numbers import Line
from lrcore.terms.term import TERMS

FORMAT = "lrspark model"
VERSION = 2

_GROUPS_AT_ONCE = 1000
_PLAIN_FIELDS = ("kind", "target", "weight", "offset", "if_missing", "groups")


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
    terms = [
        {"kind": term.kind, **term.to_json(), "coefficients": model.slopes[span].T.tolist()}
        for term, span in model.encoding
    ]
    if model.typical is not None:
        for entry, typical in zip(terms[len(model.encoding.lines) :], model.typical.tolist(), strict=True):
            entry["typical"] = typical
    document = {"format": FORMAT, "version": VERSION, "kind": model.kind, "target": model.target}
    document |= {"family": model.family.name, "classes": list(model.classes), "threshold": model.threshold}
    document |= {"family_parameters": model.family.parameters} if model.family.parameters else {}
    document |= {"exposure": model.exposure} if model.exposure else {}
    document |= {"intercept": model.intercepts.tolist(), "terms": terms}
    document |= {"spreads": model.spreads.tolist(), "by": list(model.by)}
    document |= {name: getattr(model, name) for name in _PLAIN_FIELDS}
    if model.fit.covariance:
        document["covariance"] = model.fit.covariance.to_json()
    return _laid_out(document | {"groups": [], "details": model.details}, depth=2) + "\n"


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds {name}")


def _model(document: dict[str, Any]) -> Model:
    parameters = document.get("family_parameters", {})
    family = FAMILIES[document["family"]](tuple(document["classes"]), document["threshold"], **parameters)
    if family.parameters != parameters:
        raise ValueError("its family's parameters are not as written")
    intercepts = np.array(document["intercept"], float).reshape(family.outputs)
    entries = sorted(document["terms"], key=lambda entry: entry["kind"] != Line.kind)
    terms = [TERMS[entry["kind"]].from_json(entry) for entry in entries]
    lines = tuple(term for term in terms if isinstance(term, Line))
    encoding = Encoding(lines, tuple(terms[len(lines) :]))
    slopes = [
        np.array(entry["coefficients"], float).reshape(family.outputs, term.width).T
        for entry, term in zip(entries, terms, strict=True)
    ]
    typical = [entry["typical"] for entry in entries[len(lines) :] if "typical" in entry]
    if not isinstance(document["details"], dict) or not isinstance(document["groups"], list):
        raise ValueError("its details or groups are not as written")
    covariance = None
    if "covariance" in document:
        sizes = len(encoding.fill), encoding.width, family.outputs
        covariance = Covariance.from_json(document["covariance"], *sizes)
    model = Model(
        encoding=encoding,
        intercepts=intercepts,
        slopes=np.concatenate([np.empty((0, family.outputs)), *slopes]),
        family=family,
        exposure=document.get("exposure"),
        by=tuple(document["by"]),
        spreads=np.array(document["spreads"], float).reshape(encoding.width if document["spreads"] else 0),
        typical=np.array(typical, float).reshape(len(encoding.others), family.outputs) if typical else None,
        fit=Fit.from_details(document["details"], covariance),
        **{name: document[name] for name in _PLAIN_FIELDS},
    )
    _check_family(model)
    _check(model)
    _check_score_bins(model.fit.scores, family.outputs)
    return model


def _check_family(model: Model) -> None:
    family, classes = model.family, model.classes
    if (classes or isinstance(family, Classes)) and (
        len(classes) < 2 or family.name != Classes.of(classes).name
    ):
        raise ValueError("its family and classes do not fit")
    if (LINEAR if model.kind == SIMPLE else model.kind) != kind_of(family):
        raise ValueError("its kind and family do not fit")
    if model.exposure and model.kind != GLM:
        raise ValueError("its kind takes no exposure")


def _check(model: Model) -> None:
    classes, scoring = model.classes, model.for_scoring
    if bool(model.by) != bool(model.groups) or (model.by and classes):
        raise ValueError("its groups and the columns that name them do not fit")
    if model.groups and "mean" in model.groups[0]:
        np.asarray_chkfinite([float(group["mean"]) for group in model.groups])
    if (model.kind == SIMPLE) != bool(model.fit.best_line):
        raise ValueError("its attribute is not named")
    if not all(isinstance(name, str) for name in [model.target, *model.by]) or not all(
        isinstance(name, str | None) for name in (model.weight, model.offset, model.exposure)
    ):
        raise ValueError("a name is not text")
    fit = model.fit
    texts = [fit.data, fit.where, fit.validation_data, fit.date, fit.lrspark_version, *(fit.separated or ())]
    if not all(isinstance(text, str | None) for text in texts):
        raise ValueError("its record of training is not text")
    if fit.pooled_labels is not None and {*fit.pooled_labels.values()} != {*classes}:
        raise ValueError("its pooled labels do not fit its classes")
    if classes and {*map(type, classes)} not in ({str}, {int}, {float}, {bool}):
        raise ValueError("its classes are not labels of one type")
    if any(isinstance(label, int) and abs(label) >= 2**63 for label in classes):
        raise ValueError("a class is too large a number")
    if not 0 <= model.threshold <= 1:
        raise ValueError("its threshold is not a probability")
    numbers = scoring.intercepts, scoring.slopes, scoring.line_means, scoring.typical, model.spreads
    if not all(np.isfinite(values).all() for values in numbers):
        raise ValueError("a coefficient is not a finite number")


def _check_score_bins(bins: Any, outputs: int) -> None:
    if bins is not None and len(bins) != outputs:
        raise ValueError("its training scores do not fit its classes")
    for own in bins or ():
        edges, shares = np.array(own["edges"]), np.array(own["shares"])
        is_whole = edges.ndim == 1 and shares.shape == (len(edges) + 2,) and abs(shares.sum() - 1) < 1e-3
        if not (is_whole and (np.diff(edges) > 0).all() and shares.min() >= 0 and own["rows"] > 0):
            raise ValueError("its training scores are not a distribution")


def from_json(text: str, name: str = "The model") -> Model:
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not a model file, or is cut off: {error}. Train it again.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not an lrspark model. Give the file that `lrspark train --model` wrote.")
    if type(version := document.get("version")) is not int or not 1 <= version <= VERSION:
        raise DataError(
            f"{name} has format {version!r}, and this release reads up to {VERSION}. Upgrade lrspark."
        )
    try:
        for earlier in range(version, VERSION):
            document = MIGRATIONS[earlier](document)
        return _model(document)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{name} is damaged ({type(error).__name__}: {error}). Train it again.") from None
