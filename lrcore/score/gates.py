"""The checks that fail a job, once its figures are known."""

from typing import Any

from lrcore.errors import CheckFailed, UsageError
from lrcore.model.model import Model
from lrcore.score.drift import stability_index

_MOST_NAMED = 8


def check_drift_limit(limit: Any) -> None:
    if limit is not None and not (isinstance(limit, int | float) and limit >= 0):
        raise UsageError(f"--max-drift is a stability index of 0 or more, such as 0.25, not {limit!r}.")


def require_little_drift(model: Model, figures: dict[str, Any], limit: float) -> None:
    """Of the score and every column. Dates move on by their nature, so only their missing share counts."""
    indices = {"the score": figures["score_drift"] or 0}
    for name, entry in figures["drift"].items():
        if name in model.encoding.dates:
            sides = ([1 - shares[-1], shares[-1]] for shares in (entry["training"], entry["now"]))
            indices[f"the missing values of {name!r}"] = stability_index(*sides)
        else:
            indices[repr(name)] = entry["psi"]
    if past := [f"{name} (PSI {index:.3g})" for name, index in indices.items() if index > limit]:
        rest = f" and {len(past) - _MOST_NAMED:,} more" if len(past) > _MOST_NAMED else ""
        raise CheckFailed(
            f"Drift is above --max-drift {limit:g} in {', '.join(past[:_MOST_NAMED])}{rest}. "
            "Check the input, or train again.",
            figures,
        )
    if figures["score_drift"] is None:
        raise CheckFailed(
            "--max-drift cannot check the score, as this model holds no distribution of its training scores. "
            "No column is above the limit. Train it again with this release.",
            figures,
        )


def require_better(figures: dict[str, Any]) -> None:
    if (high := figures["high"]) is None or high >= 0:
        reach = "no interval" if high is None else f"an interval that reaches {high:.3g}, not below 0"
        raise CheckFailed(
            f"The new model is not clearly better: the change in loss has {reach}. "
            "Keep the old one, or compare them on more rows.",
            figures,
        )
