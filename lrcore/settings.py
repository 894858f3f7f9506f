"""Everything that can be asked of training, checked once. Flags, config keys and keywords all end here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from lrcore.errors import UsageError

if TYPE_CHECKING:
    from lrcore.bounds import Bounds
    from lrcore.formula import Formula

_DIRECTIONS = ("increasing", "decreasing")
_NAMES = ("target", "weight", "offset", "exposure", "holdout_time", "holdout_group", "cluster")
_NAME_LISTS = ("features", "exclude", "categorical", "text", "numeric", "by", *_DIRECTIONS)
LINES, CURVES, PAIRS = SHAPES = "lines", "curves", "pairs"
GLM_FAMILIES = "poisson", "gamma", "tweedie"
POWERS, DEFAULT_POWER = (1, 4), 1.5  # of a Tweedie family

_CHOICES = {
    "family": (None, *GLM_FAMILIES),
    "shape": (None, *SHAPES),
    "missing": ("indicator", "mean", "drop"),
    "class_weight": (None, "balanced"),
    "select": ("log_loss", "auc"),
    "scaling": ("population", "sample", "none"),
}
_WHOLE_NUMBERS = {
    "epochs": (1, 10_000),
    "bootstrap": (0, 1000),
    "folds": (2, 100),
    "seed": (0, 2**63),
    "max_levels": (1, 10**7),
    "sample_rows": (16, 10**7),
}
_LOGISTIC_ONLY = (
    "positive",
    "l1",
    "polish",
    "epochs",
    "bootstrap",
    "class_weight",
    "select",
    "threshold",
    "scaling",
)
_HOLDING_OUT = ("folds", "holdout", "holdout_time", "holdout_group")
_GLM_ONLY = ("family", "power", "exposure")
_NOT_FOR = {
    "glm": ("by", *(name for name in _LOGISTIC_ONLY if name not in ("l1", "scaling"))),
    "logistic": ("by",),
    "linear": _LOGISTIC_ONLY,
    "simple": (
        *_LOGISTIC_ONLY,
        *_HOLDING_OUT,
        *_DIRECTIONS,
        "robust",
        "cluster",
        "intercept",
        "l2",
        "shape",
        "missing",
        "formula",
        "reference",
        "categorical",
        "text",
    ),
}
THRESHOLD_RULES = ("f1", "youden")


@lru_cache(maxsize=8)
def _parsed(formula: str) -> "Formula":
    from lrcore.formula import parse_formula  # which `--help` does without

    return parse_formula(formula)


def flag(name: str) -> str:
    return "--" + {"polish": "no-polish", "intercept": "no-intercept"}.get(name, name).replace("_", "-")


def as_tuple(value: Any) -> tuple:
    if value is None:
        return ()
    return (value,) if isinstance(value, str) or not hasattr(value, "__iter__") else tuple(value)


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, bool) and math.isfinite(value)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, str | int | float) else str(value)


@dataclass(frozen=True)
class Settings:
    target: str
    features: tuple[str, ...] = ()
    formula: str | None = None
    reference: tuple[str, ...] = ()  # each as COL=LEVEL
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    date_format: str | None = None
    max_levels: int = 200_000
    clip: bool = False
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None  # its logarithm is an offset
    family: str | None = None
    power: float | None = None
    by: tuple[str, ...] = ()
    positive: Any = None
    class_weight: str | None = None
    l2: tuple[float, ...] = ()
    l1: tuple[float, ...] = ()
    shape: str | None = None
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    bounds: "Bounds | None" = None  # as MLlib has them
    missing: str = "indicator"
    intercept: bool = True
    scaling: str = "population"  # the standard deviation on which penalties are measured
    extrapolates: bool = False  # whether dates are plain numbers, as they are to MLlib
    polish: bool = True
    epochs: int | None = None
    bootstrap: int = 0
    folds: int | None = None
    holdout: float | None = None
    holdout_time: str | None = None
    holdout_group: str | None = None
    select: str = "log_loss"
    threshold: float | str | None = None
    robust: bool = False
    cluster: str | None = None
    seed: int = 0
    sample_rows: int = 50_000  # what the driver holds; smaller data is fitted there whole

    def __post_init__(self) -> None:
        for name in _NAME_LISTS:
            object.__setattr__(self, name, tuple(map(str, as_tuple(getattr(self, name)))))
        for name in _NAMES:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        for name in ("l2", "l1"):
            penalties = as_tuple(getattr(self, name))
            self._require(name, all(_is_number(value) and value >= 0 for value in penalties), "0 or more")
            object.__setattr__(self, name, tuple(sorted(set(map(float, penalties)))))
        self._check_values()
        self._read_formula()
        if self.wants_sandwich:
            self._leave_unpenalised()
        if self.holdout_time and (self.holdout_group or self.folds):
            raise UsageError(
                "--holdout-time holds out the latest rows, so it cannot go with --folds or --holdout-group."
            )
        if self.richest_shape != LINES and (self.by or not self.polish):
            raise UsageError(
                f"--shape {self.shape} cannot go with --by or --no-polish, which fit lines only."
            )
        if (self.increasing or self.decreasing) and (self.by or not self.polish):
            raise UsageError(
                "--increasing and --decreasing cannot go with --by or --no-polish, which keep no direction."
            )
        if self.holdout and self.folds:
            raise UsageError("Give --holdout or --folds, not both.")

    def _check_values(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, " or ".join(filter(None, choices)))
        for name in ("clip", "polish", "robust", "intercept"):
            self._require(name, getattr(self, name) in (True, False), "true or false")
        for name, (least, most) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            is_valid = hasattr(value, "__index__") and not isinstance(value, bool) and least <= value <= most
            is_unset = value is None and name in ("epochs", "folds")
            self._require(name, is_valid or is_unset, f"a whole number from {least} to {most:,}")
        for name, words in (("holdout", ()), ("threshold", THRESHOLD_RULES)):
            value = getattr(self, name)
            is_valid = value is None or value in words or (_is_number(value) and 0 < value < 1)
            self._require(name, is_valid, " or ".join(["between 0 and 1", *words]))
        is_power = self.power is None or (_is_number(self.power) and POWERS[0] <= self.power <= POWERS[1])
        self._require("power", is_power, "from {} to {}".format(*POWERS))

    def _read_formula(self) -> None:
        """And the references. Names wait for the data."""
        pairs: Any = self.reference
        if isinstance(pairs, Mapping):
            pairs = [f"{name}={level}" for name, level in pairs.items()]
        pairs = as_tuple(pairs)
        self._require("reference", all(isinstance(pair, str) and "=" in pair for pair in pairs), "COL=LEVEL")
        object.__setattr__(self, "reference", pairs)
        if self.formula is None:
            if pairs and not self.intercept:
                raise UsageError("With --no-intercept every level has a term, so --reference does not apply.")
            return
        self._require("formula", isinstance(self.formula, str), "text")
        if self.features:
            raise UsageError("--formula takes the place of --features. Give only one.")
        if not _parsed(self.formula).has_intercept:
            object.__setattr__(self, "intercept", False)
        if self.has_curves and (self.by or self.wants_sandwich or not self.polish):
            raise UsageError(
                "A curve is penalised and tuned, so curve() cannot go with --by, --robust, --cluster or "
                "--no-polish. A power, such as I(x^2), can."
            )

    def _leave_unpenalised(self) -> None:
        obstacles = {
            "a penalty above 0": any(self.l2 + self.l1),
            f"--shape {self.shape}": self.shape not in (None, LINES),
            "--class-weight": self.class_weight,
            "--no-polish": not self.polish,
            "--by": self.by,
        }
        if found := [name for name, is_given in obstacles.items() if is_given]:
            raise UsageError(
                f"{'--cluster' if self.cluster else '--robust'} gives standard errors for one unpenalised "
                f"fit, so it cannot go with {found[0]}. Leave one of them out."
            )
        object.__setattr__(self, "l2", (0.0,))

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UsageError(f"{flag(name)} must be {expected}, not {getattr(self, name)!r}.")

    @property
    def named_columns(self) -> list[str]:
        """Every column that a setting names."""
        names = [name for setting in (*_NAMES, *_NAME_LISTS) for name in as_tuple(getattr(self, setting))]
        in_formula = () if self.formula is None else sorted(_parsed(self.formula).named)
        return list(dict.fromkeys([*names, *in_formula]))

    @property
    def holds_out(self) -> bool:
        """Whether a flag says how."""
        return any(getattr(self, name) for name in _HOLDING_OUT)

    @property
    def wants_sandwich(self) -> bool:
        return bool(self.robust or self.cluster)

    @property
    def is_unpenalised(self) -> bool:
        """Whether every penalty given is 0. With none given, one is searched for."""
        return bool(self.l2 or self.l1) and not any(self.l2 + self.l1)

    @property
    def clips_trends(self) -> bool:
        """Whether a date's trend is flat beyond its range in training."""
        return not (self.is_unpenalised or self.extrapolates)

    @property
    def clips_lines(self) -> bool:
        """Whether every line is flat a little beyond its range. A log link would magnify one that ran off."""
        return bool(self.family) and not (self.l2 or self.l1)

    @property
    def has_curves(self) -> bool:
        """Whether the formula does."""
        return self.formula is not None and _parsed(self.formula).has_curves

    @property
    def richest_shape(self) -> str:
        if self.formula is not None and self.shape in (None, LINES):
            return CURVES if self.has_curves else LINES
        return self.shape or (LINES if self.l2 or self.l1 or self.by or not self.polish else PAIRS)

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults, as JSON values."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: _plain(value) for name, value in vars(self).items() if value != defaults[name]}

    def check_for(self, kind: str) -> None:
        for name in self.changed():
            if name in _NOT_FOR[kind] or (name in _GLM_ONLY and kind != "glm"):
                raise UsageError(f"{flag(name)} does not apply to {kind} regression.")
        if kind == "glm" and not self.family:
            raise UsageError(
                "Give --family: poisson for counts, gamma for amounts above 0, or tweedie for amounts that "
                "are often 0."
            )
        if self.power is not None and self.family != "tweedie":
            raise UsageError(f"--power is for --family tweedie, not {self.family}.")
        if kind == "linear" and len(self.l2) > 1 and self.by:
            raise UsageError("With --by, give one value for --l2.")
        if self.by and self.holds_out:
            raise UsageError(
                "With --by no rows are held out, so --folds and the --holdout flags do not apply."
            )
