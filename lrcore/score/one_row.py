"""The scores of one row of plain values, from the terms' expressions, with no Arrow.

Nothing here raises an error about a row. It gives None, and the `Scorer` then has the last word.
Nothing here holds the model either, so that it can be cached for as long as the model lives.
"""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.column import Column
from lrcore.columns.levels import MISSING
from lrcore.expression import level, number
from lrcore.model.model import Model
from lrcore.score.margins import Tally, at_least, offset_expressions
from lrcore.score.plain import reader
from lrcore.score.reasons import ranked, reason_columns
from lrcore.score.scalars import Program
from lrcore.score.scorer import Scorer, predicted_classes
from lrcore.score.shares import number_factors, shares
from lrcore.terms.levels import Categorical
from lrcore.terms.term import Term

_LARGEST = sys.float_info.max


def suits_one_row(model: Model) -> bool:
    """Words and vectors do not, nor does a term that counts its gaps in a way of its own."""
    return bool(model.needed_columns) and all(
        (isinstance(term, Categorical) or type(term).gaps is Term.gaps)
        and not term.is_ragged
        and all(map(reader, term.inputs))
        for term in model.encoding.terms
    )


class _Gaps:
    """What `Margins` counts, and in its order, which is that of the notices."""

    def __init__(self, model: Model, program: Program) -> None:
        encoding = model.for_scoring.encoding
        ranges = encoding.seen.clip(-_LARGEST, _LARGEST).T.tolist()
        self._lines = [
            (program.slot(number(line.column)), low, high, line)
            for line, (low, high) in zip(encoding.lines, ranges, strict=True)
        ]
        self._inner = [(program.slot(number(column)), column) for column in encoding.inner_numbers]
        levels = [(term, True) for term in encoding.inner_levels]
        levels += [(term, False) for term, _ in encoding.categorical]
        self._levels = [
            (program.cell(term.column), term.entries[0].place.constant[1], term.column, is_inner)
            for term, is_inner in levels
        ]
        self._offsets = [(program.cell(Column(name)), name) for name in model.offset_columns]
        self._exposure = model.exposure

    def count(self, slots: list[Any], tally: Tally) -> None:
        for slot, low, high, line in self._lines:
            if not low <= (value := slots[slot]) <= high:
                if isfinite(value):
                    at_least(tally.outside, line.column, 1)
                elif value != value or line.low is None:
                    at_least(tally.missing, line.column, 1)
        for slot, column in self._inner:
            at_least(tally.missing, column, not isfinite(slots[slot]))
        for slot, known, column, is_inner in self._levels:
            if slots[slot] != MISSING:
                tally.count(column.name, 0, int(slots[slot] not in known))
            elif is_inner:
                at_least(tally.missing, column, 1)
            else:
                tally.count(column.name, 1)
        for slot, name in self._offsets:
            if not isfinite(slots[slot]):
                tally.count(name, 1)
            elif name == self._exposure and slots[slot] < 0:
                tally.outside[name] = 1


class RowModel:
    """A model that `suits_one_row`, prepared. Its entries are those of all its terms, in order."""

    def __init__(self, model: Model) -> None:
        self._coefficients = model.for_scoring
        self.program = program = Program()
        encoding, self._overall = self._coefficients.encoding, len(model.groups)
        entries = [entry for term in encoding.terms for entry in term.entries]
        self._owners = np.repeat(
            np.arange(len(encoding.terms)), [len(term.entries) for term in encoding.terms]
        )
        spans = np.array([(span.start, span.stop) for span in encoding.spans], np.intp).reshape(-1, 2)
        self._firsts, self._ends = spans[self._owners].T.copy()
        self._lasts = self._ends - 1
        self._places = [program.slot(entry.place) for entry in entries]
        self._values = [program.slot(entry.value) for entry in entries]
        self._offsets = list(map(program.slot, offset_expressions(model)))
        self._by = ", ".join(model.by)
        groups = level(model.by, self._coefficients.group_places, self._overall)
        self._group = program.slot(groups) if model.by else None
        self._gaps = _Gaps(model, program)
        self.reason_columns = reason_columns(model)
        self._offset, self._exposure = model.offset, model.exposure
        self.has_products = any(map(number_factors, encoding.terms))

    def parts(self, slots: list[Any], tally: Tally) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """The row's group, its entries' values and (entries, outputs) of slopes, and its margins."""
        self.program.run(slots)
        group = 0 if self._group is None else slots[self._group]
        if self._by and group == self._overall:
            tally.count(self._by, 0, 1)
        self._gaps.count(slots, tally)
        places = np.array([slots[slot] for slot in self._places], float).astype(np.intp) + self._firsts
        values = np.array([slots[slot] for slot in self._values], float) * (places < self._ends)
        slopes = self._coefficients.slopes[np.minimum(places, self._lasts), group]
        margins = values @ slopes
        if self._offsets:
            margins += sum(slots[slot] for slot in self._offsets)
        return group, values, slopes, margins + self._coefficients.intercepts[group]

    @cached_property
    def _sharing(self) -> tuple[np.ndarray, ...]:
        """For each share of an effect: its term or offset, its column, and its size."""
        places = {name: place for place, name in enumerate(self.reason_columns)}
        terms = self._coefficients.encoding.terms
        found = [
            (owner, places[name], size.item())
            for owner, term in enumerate(terms)
            for name, size in shares(term, np.ones(1), {}, slice(None))
        ]
        found += [(len(terms), places[self._offset], 1.0)] if self._offset else []
        return tuple(np.array(found, "i8,i8,f8")[field] for field in ("f0", "f1", "f2"))

    def amounts(
        self, slots: list[Any], group: int, values: np.ndarray, slopes: np.ndarray, output: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The baseline and (columns, 1) of amounts, as `reasons` has them, if it has no products."""
        means, typical = self._coefficients.line_means[:, group], self._coefficients.typical[:, output]
        slopes, lines = slopes[:, output], len(means)
        baseline = self._coefficients.intercepts[group, output] + means @ slopes[:lines] + typical.sum()
        moved = values.copy()
        moved[:lines] -= means
        effects = np.bincount(self._owners, moved * slopes).astype(float)
        effects[lines:] -= typical
        if self._offset:
            effects = np.append(effects, slots[self._offsets[0]])
        if self._exposure:
            baseline += slots[self._offsets[-1]]
        owners, columns, sizes = self._sharing
        amounts = np.bincount(columns, effects[owners] * sizes, len(self.reason_columns))
        return np.array([baseline]), amounts.astype(float)[:, None]


class RowScorer:
    """What one `Scorer` with no intervals gives, for rows whose cells are in one order."""

    def __init__(self, scorer: Scorer, prepared: RowModel, positions: Mapping[str, int]) -> None:
        self._prepared, self._reasons, self._adverse = prepared, scorer.reasons, scorer.adverse
        self._cells: list[tuple[int, Any, int]] = [
            (slot, reader(column), positions[scorer.binding.found[column.name]])
            for column, slot in prepared.program.cells.items()
        ]
        self._classes = pa.array(scorer.model.classes).to_pylist()
        self.added, self.names = scorer.added, scorer.added.names
        self.kept = {name: positions[name] for name in scorer.kept}
        self.needs = [positions[name] for name in scorer.needs]

    def __call__(self, model: Model, cells: Sequence[Any]) -> tuple[list[Any], Tally] | None:
        """The values of `added`. Of the model, only its family is read."""
        prepared = self._prepared
        slots = prepared.program.blank()
        for slot, read, position in self._cells:
            if (value := read(cells[position])) is None:
                return None
            slots[slot] = value
        with np.errstate(over="ignore", invalid="ignore"):
            group, values, slopes, margins = prepared.parts(slots, tally := Tally(1))
            if not all(map(isfinite, margins.tolist())):  # the order of the sum would matter
                return None
            means = model.family.mean(margins[None])
            scores = means[0].tolist()
            if self._classes:
                scores.insert(0, self._classes[predicted_classes(model, means)[0]])
            if self._reasons:
                parts = prepared.amounts(slots, group, values, slopes, int(margins.argmax()))
                scores += self._listed(*ranked(model, margins[None], *parts, self._reasons, self._adverse))
        return scores, tally

    def _listed(self, baseline: np.ndarray, places: np.ndarray, amounts: np.ndarray) -> list[Any]:
        listed = [baseline.item()]
        for place, amount in zip(places[:, 0].tolist(), amounts[:, 0].tolist(), strict=True):
            is_spent = self._adverse and amount <= 0
            listed += [None, None] if is_spent else [self._prepared.reason_columns[place], amount]
        return listed + [None, None] * (self._reasons - len(places))
