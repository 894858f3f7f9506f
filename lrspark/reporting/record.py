"""The section that a validator reads first: what was trained and measured, on what, when and how."""

from dataclasses import dataclass
from typing import Any

from lrcore.dataset import Data
from lrcore.model import caveats
from lrcore.model.model import Model
from lrcore.settings import flag
from lrspark.provenance import today
from lrspark.reporting.markup import Html, section, shortened, tag

_UNKNOWN = "Not recorded"
_IN_PYTHON = "A table given in Python"
_LONGEST = 20_000


@dataclass(frozen=True)
class Measured:
    """The data that the report is given."""

    source: Data
    name: str | None
    where: str | None
    delta_version: int | None


def _data(name: str, delta_version: int | None, rows: int | None) -> str:
    version = "" if delta_version is None else f", at Delta version {delta_version}"
    return name + version + (f" ({rows:,} rows used)" if rows else "")


def _setting(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag(name)
    return f"{flag(name)} {', '.join(map(str, value)) if isinstance(value, list) else value}"


def _settings(model: Model) -> str:
    if model.fit.settings is None:
        return _UNKNOWN
    given = "; ".join(_setting(*each) for each in model.fit.settings.items())
    return f"{given}. All others have their defaults."


def _kept(model: Model) -> str:
    fit = model.fit
    facts = [f"shape {fit.shape}"] if fit.shape else []
    facts += [f"{name} penalty {value:.4g}" for name, value in (("L2", fit.l2), ("L1", fit.l1)) if value]
    facts += ["no penalty"] * (fit.shape == "lines" and not fit.l2 and not fit.l1)
    facts += [f"threshold {model.threshold:.4g}"] * (len(model.classes) == 2)
    if fit.selection:
        facts.append("converged" if fit.selection.converged else "not at an optimum")
    return "; ".join(facts).replace("shape", "Shape", 1)


def record(model: Model, measured: Measured | None, rows: int | None, version: str) -> Html:
    # A model that has its date has all of its record.
    fit, is_recorded = model.fit, bool(model.fit.date)
    name = fit.data or (_IN_PYTHON if is_recorded else _UNKNOWN)
    facts = {
        "Training data": _data(name, fit.delta_version, fit.rows),
        "Training filter": fit.where or ("No filter" if is_recorded else _UNKNOWN),
        "Trained": f"{fit.date} (UTC), by lrspark {fit.lrspark_version}" if is_recorded else _UNKNOWN,
        "Settings": _settings(model),
        "Final model": _kept(model),
        "Directions": caveats.directions(model),
        "Validation": caveats.holding_out(model),
        "Validation data": fit.validation_data,
        "Report's data": "No data was given, so every figure comes from training.",
    }
    if measured:
        facts["Report's data"] = _data(measured.name or _IN_PYTHON, measured.delta_version, rows)
        facts["Report's filter"] = measured.where or "No filter"
    facts["Report written"] = f"{today()} (UTC), by lrspark {version}"
    lines = (
        tag("tr", tag("th", label), tag("td", shortened(text, _LONGEST)))
        for label, text in facts.items()
        if text
    )
    return section("How it was made", tag("table", *lines, kind="facts"))
