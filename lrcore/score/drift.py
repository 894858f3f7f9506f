"""Population stability: how far the distribution of each column, and of the score, has moved since training.

For each column, a model stores some bins and the share of training rows in each. The last bin is "missing".
"""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from lrcore.columns.block import Block
from lrcore.columns.column import Column
from lrcore.columns.levels import MISSING, positions
from lrcore.families import Family
from lrcore.profile.counts import Counts
from lrcore.profile.sample import Sample
from lrcore.profile.stage import Profile
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.ragged import Ragged

_DECILES = np.arange(1, 10) / 10
_NAMED_BINS = 20
_LEAST_SHARE = 1e-4  # an empty bin would make the index infinite
_SURE = 4.0  # standard errors, so that chance flags no column even in a wide table
MODERATE, MAJOR = 0.1, 0.25
# Training and scoring round differently, and equal scores must still share a bin. The allowance is a share
# of a probability, which training may know only in float32, or of a prediction's size and of its spread.
_OF_CHANCE, _OF_SIZE, _OF_SPREAD = 1e-4, 1e-13, 1e-7


def _number_counts(values: np.ndarray, edges: Any) -> np.ndarray:
    """Bins end at their edge."""
    up_to = values <= np.array([*edges, np.inf])[:, None]
    return np.diff([0, *map(np.count_nonzero, up_to), len(values)])


def dense_bins(columns: list[Column], sample: Sample, encoding: Encoding) -> dict[str, Any]:
    terms = [(column.name, term) for column in columns for term in column.names()]
    used = [number for number, (name, _) in enumerate(terms) if name in encoding.columns]
    values = np.sort(sample.values[used], axis=1)
    bins, all_deciles = {}, Sample(sample.lots, values).quantiles(_DECILES)
    for number, row, deciles in zip(used, values, all_deciles, strict=True):
        deciles = deciles[deciles == deciles]
        # A value that fills a bin gets one to itself, apart from the values below it too.
        is_common = row.searchsorted(deciles, "right") - row.searchsorted(deciles) >= _DECILES[0] * len(row)
        edges = sorted({*deciles.tolist(), *np.nextafter(deciles[is_common], -np.inf).tolist()})
        ends = [0, *row.searchsorted([*edges, np.inf], "right").tolist(), len(row)]
        shares = _rounded(np.subtract(ends[1:], ends[:-1]))
        bins[terms[number][1]] = {"edges": edges, "shares": shares, "rows": len(row)}
    return bins


def _sparse_bins(
    encoding: Encoding, summaries: dict[str, Any], term_rows: np.ndarray, rows: int
) -> dict[str, Any]:
    """Levels are counted by row; words and vector positions by their share of all entries."""
    bins = {}
    for term, span in [*encoding, *((factor, slice(0)) for factor in encoding.inner_levels)]:
        if isinstance(term, Categorical):
            counts: Counts = summaries[term.name].tidy()
            top = counts.take(np.argsort(-counts.rows, kind="stable")[: _NAMED_BINS + 1])
            named = dict(zip(top.names.to_pylist(), top.rows.tolist(), strict=True))
            named.pop(MISSING, None)
            missing = counts.rows[pc.equal(counts.names, MISSING).to_numpy(zero_copy_only=False)].sum()
            shares = [*named.values(), rows - sum(named.values()) - missing, missing]
            bins[term.name] = {"levels": list(named), "shares": _rounded(np.array(shares)), "rows": rows}
        elif isinstance(term, Ragged):
            entries = term_rows[span]
            terms = np.argsort(-entries, kind="stable")[:_NAMED_BINS]
            shares = [*entries[terms], entries.sum() - entries[terms].sum(), 0]
            bins[term.name] = {"terms": terms.tolist(), "shares": _rounded(np.array(shares))}
    return bins


def training_bins(
    columns: list[Column], profile: Profile, encoding: Encoding, term_rows: np.ndarray
) -> dict[str, Any]:
    dense = dense_bins(columns, profile.sample, encoding) if profile.sample else {}
    sparse = _sparse_bins(encoding, profile.sparse or {}, term_rows, profile.counts.used)
    return dense | {name: bins for name, bins in sparse.items() if name not in dense}


def score_bins(family: Family, scores: np.ndarray) -> list[dict[str, Any]]:
    """For each of the (rows, outputs): bins like a numeric column's."""
    bins = []
    for own in np.sort(np.nan_to_num(scores).T):
        deciles = np.unique(own[(_DECILES * len(own)).astype(int)])
        if family.classes:
            slack = _OF_CHANCE * np.minimum(deciles, 1 - deciles) + _OF_SIZE * deciles
        else:
            slack = _OF_SIZE * np.abs(deciles).max() + _OF_SPREAD * np.ptp(deciles)
        below, above = np.nextafter(deciles - slack, -np.inf), deciles + slack
        is_common = np.searchsorted(own, above, "right") - np.searchsorted(own, below) >= len(own) / 10
        edges = np.union1d(above, below[is_common]).tolist()
        bins.append({"edges": edges, "shares": _rounded(_number_counts(own, edges)), "rows": len(own)})
    return bins


def score_counts(bins: list[dict[str, Any]], scores: np.ndarray) -> dict[int, np.ndarray]:
    """One block's rows in each stored bin, by output."""
    by_output = np.ascontiguousarray(scores.T)
    return {output: _number_counts(by_output[output], own["edges"]) for output, own in enumerate(bins)}


def _rounded(counts: np.ndarray) -> list[float]:
    return np.round(counts / max(counts.sum(), 1), 6).tolist()


def bin_counts(encoding: Encoding, bins: dict[str, Any], block: Block) -> dict[str, np.ndarray]:
    """One block's rows in each stored bin. Numbers count as they are, even beyond a line's limits."""
    counts: dict[str, np.ndarray] = {}
    for line in encoding.lines:
        for name, values in zip(line.names(), block.numbers(line.column), strict=True):
            if name in bins:
                counts[name] = _number_counts(values, bins[name]["edges"])
    for column in dict.fromkeys(column for term in encoding.terms for column in term.inputs):
        if column.is_dense and column.name in bins and column.name not in counts:  # it has no line
            counts[column.name] = _number_counts(block.numbers(column)[0], bins[column.name]["edges"])
    for term in (*encoding.others, *encoding.inner_levels):
        if not isinstance(term, Categorical | Ragged) or term.name not in bins or term.name in counts:
            continue
        stored, parsed = bins[term.name], block.parsed(term.column)
        if isinstance(term, Categorical):
            levels, other = parsed, len(stored["levels"])
            index = {level: number for number, level in enumerate(stored["levels"])}
            index[MISSING] = other + 1
            index |= {spelling: index.get(level, other) for spelling, level in term.other_spellings.items()}
            places = positions(levels.names, index, other)
            counts[term.name] = np.bincount(places, levels.totals(), other + 2)
        else:
            matrix, present = term.matrix(block), getattr(parsed, "present", parsed).data
            named = np.bincount(matrix.indices[matrix.data != 0], minlength=term.width)[stored["terms"]]
            entries = np.count_nonzero(present[np.isfinite(present)])
            counts[term.name] = np.array([*named, entries - named.sum(), 0])
    return counts


def _index_by_chance(stored: dict[str, Any], rows: int) -> float:
    """What two samples of one population almost never exceed. Their index, scaled, is a chi-square."""
    freedom = max(int(np.count_nonzero(stored["shares"])) - 1, 1)
    rare = freedom * (1 - 2 / (9 * freedom) + _SURE * (2 / (9 * freedom)) ** 0.5) ** 3  # Wilson and Hilferty
    return rare * (1 / stored.get("rows", np.inf) + 1 / max(rows, 1))


def stability_index(before: Any, now: Any) -> float:
    """Of two sets of shares."""
    before, now = np.maximum(before, _LEAST_SHARE), np.maximum(now, _LEAST_SHARE)
    return round(float((now - before) @ np.log(now / before)), 6)  # as exact as the stored shares


def stability(bins: dict[Any, Any], counts: dict[Any, np.ndarray]) -> dict[Any, Any]:
    """For each column, most changed first: its index, a verdict, and both distributions."""
    drift = {}
    for name, seen in counts.items():
        shares = seen / max(seen.sum(), 1)
        index = stability_index(bins[name]["shares"], shares)
        is_stable = index < max(MODERATE, _index_by_chance(bins[name], seen.sum()))
        verdict = "stable" if is_stable else "major" if index >= MAJOR else "moderate"
        drift[name] = {
            "psi": index,
            "shift": verdict,
            "training": bins[name]["shares"],
            "now": _rounded(seen),
        }
    return dict(sorted(drift.items(), key=lambda entry: -entry[1]["psi"]))
