"""Model files of earlier formats. Each step turns a document into one of the next format."""

from collections.abc import Callable
from typing import Any

from lrcore.columns.column import DENSE_KINDS
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.term import TERMS, Term

Document = dict[str, Any]


def _term_of_feature(feature: Document) -> Document:
    column = {key: feature[key] for key in ("name", "kind", "date_format", "zone") if key in feature}
    term = {key: value for key, value in feature.items() if key not in column}
    if feature["kind"] not in DENSE_KINDS:
        return term | {"kind": feature["kind"], "column": column}
    return term | {"kind": "line", "column": column | {"width": len(feature["fill"])}}


def _names_in_version_1(term: Term) -> list[str]:
    if not isinstance(term, Categorical):
        return term.names()
    return [f"{term.name}={level or '(missing)'}" for level in [*term.levels, *["(other)"] * term.pooled]]


def _rename_coefficients(document: Document, entries: list[Document]) -> None:
    """Where two had one name, what was stored under it belongs to the last."""
    terms = tuple(TERMS[entry["kind"]].from_json(entry) for entry in entries)
    if any(term.width != len(entry["coefficients"][0]) for term, entry in zip(terms, entries, strict=True)):
        raise ValueError("a column has the wrong number of coefficients")  # too many, perhaps, to name
    old = [name for term in terms for name in _names_in_version_1(term)]
    now = dict(zip(old, Encoding(others=terms).names(), strict=True))
    if document["groups"] and len(now) < len(old):
        raise ValueError("two terms had one name, so its groups lost a coefficient")
    details = document["details"]
    tests = details.get("inference") or {}
    places = [(tests, label) for label in tests] if len(document["classes"]) > 2 else [(details, "inference")]
    places += [(group, key) for group in document["groups"] for key in ("coefficients", "inference")]
    for holder, key in places:
        if holder.get(key):
            holder[key] = {now.get(name, name): value for name, value in holder[key].items()}


def _from_version_1(document: Document) -> Document:
    """It had one feature for each column, no family, and one name for a missing level and for `(missing)`."""
    terms = sorted(map(_term_of_feature, document["features"]), key=lambda term: term["kind"] != "line")
    if len({term["column"]["name"] for term in terms}) < len(terms):
        raise ValueError("a column is there twice")
    if document["groups"] or document["details"].get("inference"):
        _rename_coefficients(document, terms)
    family = {0: "gaussian", 2: "binomial"}.get(len(document["classes"]), "multinomial")
    return document | {"terms": terms, "family": family}


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_version_1}
