"""MLlib's four Params that bound coefficients and intercepts."""

from dataclasses import replace
from typing import Any

import numpy as np

from lrcore.bounds import Bounds
from lrcore.errors import UsageError
from lrcore.model.model import Model

ON_COEFFICIENTS = "lowerBoundsOnCoefficients", "upperBoundsOnCoefficients"
ON_INTERCEPTS = "lowerBoundsOnIntercepts", "upperBoundsOnIntercepts"


def bounds_of(estimator: Any) -> Bounds | None:
    given = {
        name: value.toArray() if name in ON_COEFFICIENTS else value.toArray()[:, None]
        for name in ON_COEFFICIENTS + ON_INTERCEPTS
        if (value := estimator._given(name)) is not None
    }
    if not given:
        return None
    if given.keys() & ON_INTERCEPTS and not estimator.getFitIntercept():
        raise UsageError("Bounds on intercepts need fitIntercept=True.")
    widths = {given[name].shape[1] for name in ON_COEFFICIENTS if name in given} or {0}
    outputs = set(map(len, given.values()))
    if len(widths) > 1 or len(outputs) > 1:
        raise UsageError(f"The sizes of {' and '.join(given)} do not agree.")
    [width], [count] = widths, outputs
    low, high = (
        np.hstack(
            [given.get(first, np.full((count, 1), free)), given.get(rest, np.full((count, width), free))]
        )
        for first, rest, free in zip(ON_INTERCEPTS, ON_COEFFICIENTS, (-np.inf, np.inf), strict=True)
    )
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise UsageError(
            "Each lower bound must be at most its upper bound, and leave a finite value possible."
        )
    return Bounds(tuple(map(tuple, low.tolist())), tuple(map(tuple, high.tolist())))


def within(bounds: Bounds, model: Model) -> Model:
    """Undoes the rounding of a change of units. As in MLlib, a constant feature keeps its 0."""
    low, high = bounds.sides(len(model.slopes))[:, : 1 + len(model.slopes)]
    slopes = np.where(model.slopes == 0, 0, np.clip(model.slopes, low[1:], high[1:]))
    return replace(model, intercepts=np.clip(model.intercepts, low[0], high[0]), slopes=slopes)
