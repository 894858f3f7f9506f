"""From the settings and the columns' kinds to their roles, and what the user is told about them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns import kinds
from lrcore.columns.cells import Cells, is_text
from lrcore.columns.column import CATEGORICAL, DATETIME, NUMERIC, TEXT, Column
from lrcore.columns.levels import lookalikes
from lrcore.columns.names import Names, listed
from lrcore.context import RunContext
from lrcore.errors import DataError, UsageError
from lrcore.formula import Formula, parse_formula
from lrcore.profile.decision import usual_unit
from lrcore.profile.distinct import Distinct
from lrcore.profile.evidence import Evidence
from lrcore.profile.formula import columns_of, implied_kinds
from lrcore.profile.roles import LEFT_OUT, Roles, default_weight, notice_left_out
from lrcore.settings import LINES, Settings

_NO_NAME = "no name in the header, as with a saved row index (keep one with --features)"
_HOLDS_OUT = "it chooses the held-out rows (to fit it too, list it in --features with the others)"
_UNNAMED = re.compile(r"_c\d+|__index_level_\d+__")
_NUMBERED = (kinds.SERIAL, kinds.CODE)


def _given_kinds(settings: Settings, names: Names, implied: Mapping[str, str]) -> dict[str, str]:
    given = dict(implied)
    wanted = {CATEGORICAL: settings.categorical, TEXT: settings.text, NUMERIC: settings.numeric}
    for kind, typed in wanted.items():
        for name in map(names.__getitem__, typed):
            if given.setdefault(name, kind) != kind:
                raise UsageError(f"Column {name!r} cannot be both {given[name]} and {kind}.")
    return given


def _refuse_target_among(inputs: Iterable[str], roles: Roles) -> None:
    if roles.target in (*inputs, roles.weight, roles.offset, roles.exposure, *roles.by):
        raise UsageError(f"The target {roles.target!r} cannot also be an input.")


def _may_fit(holdout: str, roles: Roles, names: Names, settings: Settings) -> bool:
    """A date's calendar recurs on later rows, and they start from its last level."""
    if not settings.holdout_time or settings.formula or settings.richest_shape == LINES:
        return False
    directed = map(names.get, settings.increasing + settings.decreasing)
    return holdout not in {*directed, *replace(roles, holdout=None).names}


def _candidates(roles: Roles, available: list[str], settings: Settings, context: RunContext) -> list[str]:
    """The columns that may become features."""
    names = Names(available)
    asked = dict.fromkeys(names[name] for name in settings.features)
    _refuse_target_among(asked, roles)
    excluded = {names[name] for name in settings.exclude}
    time = []  # it comes last, wherever it stands in the table
    if not asked:
        if roles.holdout and (holdout := roles.holdout.name) not in excluded:
            if _may_fit(holdout, roles, names, settings):
                time = [holdout]
            else:
                notice_left_out(context, [holdout], _HOLDS_OUT)
        excluded.update(roles.names)
        # Unless no column has a name, as in Spark's reading of a file with no header.
        if not _UNNAMED.fullmatch(roles.target):
            unnamed = [name for name in available if name not in excluded and _UNNAMED.fullmatch(name)]
            notice_left_out(context, unnamed, _NO_NAME)
            excluded.update(unnamed)
    candidates = [name for name in asked or available if name not in excluded] + time
    limits.refuse_above(limits.COLUMNS, len(candidates), "columns", "Choose fewer with --features.")
    return candidates


def _given_references(settings: Settings, names: Names) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in settings.reference:
        # A name may hold an equals sign, and so may a level.
        cuts = [place for place, letter in enumerate(pair) if letter == "="]
        cut = next((place for place in cuts if names.get(pair[:place])), cuts[0])
        name, level = names[pair[:cut]], pair[cut + 1 :]
        if given.setdefault(name, level) != level:
            raise UsageError(f"--reference gives column {name!r} two levels. Give one.")
    return given


def _formula(roles: Roles, available: list[str], settings: Settings, context: RunContext) -> Formula | None:
    if settings.formula is None:
        return None
    formula = parse_formula(
        settings.formula,
        Names(available).__getitem__,
        lambda: _candidates(roles, available, settings, context),
    )
    if formula.target not in (None, roles.target):
        raise UsageError(f"--formula predicts {formula.target!r}, but the target is {roles.target!r}.")
    _refuse_target_among([factor.column for factor in formula.factors], roles)
    return formula


def _notice_spellings(context: RunContext, values: dict[str, pa.Array], used: set[str]) -> None:
    pairs = {name: lookalikes(Cells(name, texts)) for name, texts in values.items() if name in used}
    if alike := {name: pair for name, pair in pairs.items() if pair}:
        one, other = next(iter(alike.values()))
        context.notice(
            f"Levels in {listed(alike)} look alike, such as {one!r} and {other!r}, and are kept apart. "
            "If they mean the same, spell them in one way."
        )


def _notice_units(context: RunContext, values: dict[str, pa.Array]) -> None:
    if values:
        example = pc.min(next(iter(values.values()))).as_py()
        context.notice(
            f"Read {listed(values)} as numbers with a unit, as in {example!r} "
            "(keep one's levels with --categorical)."
        )


def _notice_mixed_units(context: RunContext, name: str, distinct: Distinct) -> None:
    unit, strays = usual_unit(distinct)
    if strays:
        context.notice(
            f"Most of {name!r} is numbers in {unit!r}, but {min(strays)!r} is not, so the column is not read "
            "as numbers. To fit it as a quantity, give all its cells one unit."
        )


class RoleAssigner:
    """`roles` holds those that the settings give. `assign` adds those that wait for the columns' kinds."""

    def __init__(
        self,
        schema: pa.Schema,
        settings: Settings,
        context: RunContext,
        has_classes: bool,
        numbers_only: bool,
    ) -> None:
        names = Names(schema.names)
        holdout = settings.holdout_group or settings.holdout_time
        self.roles = Roles(
            names[settings.target],
            has_classes=has_classes,
            weight=names[settings.weight] if settings.weight else default_weight(schema),
            offset=names[settings.offset] if settings.offset else None,
            exposure=names[settings.exposure] if settings.exposure else None,
            by=tuple(names[name] for name in settings.by),
            holdout=Column(names[holdout], CATEGORICAL) if holdout else None,
            cluster=names[settings.cluster] if settings.cluster else None,
            has_gaps=settings.clips_trends and not (numbers_only or settings.formula),
            references=_given_references(settings, names),
            drops_incomplete=settings.missing == "drop",
        )
        self._time = names[settings.holdout_time] if settings.holdout_time else None
        self._formula = formula = _formula(self.roles, schema.names, settings, context)
        if formula:
            self._candidates = list(dict.fromkeys(factor.column for factor in formula.factors))
        else:
            self._candidates = _candidates(self.roles, schema.names, settings, context)
        self._given = _given_kinds(settings, names, implied_kinds(formula) if formula else {})
        self._asked = formula.named if formula else frozenset(self._candidates if settings.features else ())
        if self._time and self._time not in self._asked:
            self._given.pop(self._time, None)  # it is fitted as a date, or not at all
        self._numbers_only = numbers_only
        self._inferred = [name for name in self._candidates if name not in self._given]
        self.undeclared = list(dict.fromkeys([*self._inferred, *filter(None, [self._time])]))
        # Columns that are numbers by the user's word may still be written with a unit.
        self.written_numbers = [
            name
            for name in self._candidates
            if self._given.get(name) == NUMERIC and is_text(schema.field(name).type) and name != self._time
        ]

    def _feature(self, name: str, decided: dict[str, Column]) -> Column | str:
        """The column as it is fitted, or the reason why it is not."""
        if kind := self._given.get(name):
            unit = decided[name].unit if kind == NUMERIC and name in decided else None
            column = Column(name, kind, unit=unit)
        else:
            column = decided[name]
        if name == self._time and name not in self._asked and column.kind != DATETIME:
            return _HOLDS_OUT
        if column.kind in _NUMBERED and (
            self._numbers_only or (name in self._asked and column.kind == kinds.SERIAL)
        ):
            return Column(name, NUMERIC)
        if column.kind == kinds.CODE or (column.kind == kinds.IDENTIFIER and name in self._asked):
            column = Column(name, CATEGORICAL)
        if self._numbers_only and column.kind in (CATEGORICAL, TEXT, kinds.IDENTIFIER):
            return "not numeric"
        return LEFT_OUT.get(column.kind, column)

    def _features(self, decided: dict[str, Column]) -> tuple[Column, ...]:
        features = (self._feature(name, decided) for name in self._candidates)
        return tuple(column for column in features if isinstance(column, Column))

    def _time_column(self, name: str, decided: dict[str, Column]) -> Column | None:
        column = Column(name, NUMERIC) if decided[name].kind in _NUMBERED else decided[name]
        return column if column.kind in (NUMERIC, DATETIME) else None

    def assign(self, roles: Roles, decided: dict[str, Column]) -> Roles:
        columns = self._features(decided)
        return replace(
            roles,
            columns=columns,
            formula=columns_of(self._formula, columns) if self._formula else None,
            holdout=self._time_column(self._time, decided) if self._time else roles.holdout,
        )

    def announce(
        self, decided: dict[str, Column], evidence: dict[str, Evidence], context: RunContext
    ) -> None:
        """For the final decision."""
        if self._formula:
            columns_of(self._formula, self._features(decided), is_final=True)
        if self._time and not self._time_column(self._time, decided):
            raise DataError(
                f"--holdout-time needs dates or numbers, but column {self._time!r} is "
                f"{decided[self._time].kind}. If it holds dates, give their pattern, such as "
                "--date-format '%Y-%m'."
            )
        left_out, used, numbered, values = defaultdict(list), set(), defaultdict(list), {}
        measured = {}
        for name in self._inferred:
            feature, kind = self._feature(name, decided), decided[name].kind
            if isinstance(feature, str):
                left_out[feature].append(name)
            elif kind in _NUMBERED:
                numbered[feature.kind].append(name)
            else:
                used.add(name)
            if kind in (CATEGORICAL, kinds.IDENTIFIER) and (distinct := evidence[name].distinct):
                values[name] = distinct.commonest_first()
                _notice_mixed_units(context, name, distinct)
            if decided[name].unit and (distinct := evidence[name].distinct):
                measured[name] = distinct.texts
        for reason, names in left_out.items():
            notice_left_out(context, names, reason)
        if names := numbered[CATEGORICAL]:
            context.notice(
                f"Took {listed(names)} as categorical: whole numbers under the name of an id or a code "
                "(fit one as a quantity with --numeric). If the model is for ids that it has not seen, "
                "name the column in --holdout-group."
            )
        if names := numbered[NUMERIC]:
            context.notice(
                f"Fitted {listed(names)} as a quantity, though the name is that of an id or a code. "
                "Leave it out with --exclude, or confirm it with --numeric."
            )
        _notice_spellings(context, values, used)
        _notice_units(context, measured)
