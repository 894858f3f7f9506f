"""Terms with a cell for each day, or each spot on a map: what they find, and what they do on later rows."""

from functools import cache

import numpy as np
import pandas as pd
from pytest import approx
from scipy.special import expit

import lrspark
from lrcore.model.effects import effects_of
from lrcore.model.wording import Wording
from lrspark.cli.render import model_text

START = pd.Timestamp("2025-01-01")


def stormy(seed, first_day=0, rows=6000):
    """Each of 100 days has its own luck at each of three airports."""
    random, luck = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(200, 3))
    days, airports, x = (
        first_day + random.integers(100, size=rows),
        random.integers(3, size=rows),
        random.normal(size=rows),
    )
    table = pd.DataFrame(
        {"at": START + pd.to_timedelta(days, "D"), "airport": np.array([*"abc"])[airports], "x": x}
    )
    return table.assign(y=x + luck[days, airports] + random.normal(size=rows))


@cache
def stormy_model():
    return lrspark.train_linear(stormy(0), "y")


def fine_names(model):
    return [term.name for term in model.encoding.others if term.is_fine]


def rmse(model, table):
    return lrspark.evaluate(model, table)["rmse"]


def test_each_day_at_each_airport_is_learnt_and_later_days_are_ordinary():
    model, later = stormy_model(), stormy(2, first_day=100)
    assert fine_names(model) == ["day(at):airport"]
    assert rmse(model, stormy(1)) < 1.05
    assert rmse(model, later) < 1.03 * np.std(later.y - later.x)


def test_its_cells_are_at_a_ridges_optimum():
    """There, each cell's summed residual is the same multiple of its coefficient."""
    model, table = stormy_model(), stormy(0)
    residuals = table.y - lrspark.score(model, table)["prediction"]
    sums = residuals.groupby([table["at"].dt.strftime("%Y-%m-%d"), table.airport]).sum()
    cells = np.array([model.coefficients[f"day(at)={day}:airport={airport}"] for day, airport in sums.index])
    strength = sums @ cells / (cells @ cells)
    assert strength > 0.1 and sums.to_numpy() == approx(strength * cells, abs=0.01)


def test_it_survives_its_file_and_is_put_in_words(tmp_path):
    model, table = stormy_model(), stormy(1, first_day=50, rows=200)
    lrspark.save(model, tmp_path / "model.json")
    loaded = lrspark.load(tmp_path / "model.json")
    assert lrspark.score(loaded, table).equals(lrspark.score(model, table))
    strongest = effects_of(loaded, 10).pairs[0]
    assert strongest.name == "day(at) by airport" and " against 2025-0" in Wording(loaded).sentence(strongest)


def test_on_the_latest_rows_it_must_beat_the_shape_without_it():
    table = stormy(0)
    table["y"] += table.x * (table.airport == "a")
    model = lrspark.train_linear(table, "y", features=["at", "airport", "x"], holdout_time="at")
    assert [entry["shape"] for entry in model.details["leaderboard"]].count("pairs") == 2
    lines = [line.strip() for line in model_text(model, with_notices=False).splitlines()]
    assert sorted(line.split("  ")[0] for line in lines if line.startswith("pairs")) == [
        "pairs",
        "pairs + fine terms",
    ]


def test_a_slow_drift_is_held_where_it_ended():
    random = np.random.default_rng(0)
    walks = random.normal(size=(17, 20)).cumsum(axis=0)
    days, towns = random.integers(17 * 91, size=8000), random.integers(20, size=8000)
    table = pd.DataFrame({"at": START + pd.to_timedelta(days, "D"), "town": [f"t{town}" for town in towns]})
    table["y"] = walks[days // 91, towns] + random.normal(size=8000)
    earlier, later = table[days < 16 * 91], table[days >= 16 * 91]
    lines, fine = (lrspark.train_linear(earlier, "y", shape=shape) for shape in ("lines", "pairs"))
    assert "quarter(at):town" in fine_names(fine) and rmse(fine, later) < 0.75 * rmse(lines, later)


def test_a_map_finer_than_a_pair_is_found():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((12_000, 2)), columns=["north", "east"])
    chances = expit(3 * np.sin(40 * table.north) * np.sin(40 * table.east))
    table["y"] = random.random(12_000) < chances
    model = lrspark.train_logistic(table[:10_000], "y")
    assert len(fine_names(model)) == 1 and lrspark.evaluate(model, table[10_000:])["log_loss"] < 0.6


def test_a_pair_and_a_fine_term_over_the_same_columns_are_one_effect():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((8000, 2)), columns=["north", "east"])
    truth = 8 * (table.north - 0.5) * (table.east - 0.5) + np.sin(40 * table.north) * np.sin(40 * table.east)
    model = lrspark.train_linear(table.assign(y=truth + random.normal(0, 0.5, 8000)), "y")
    assert [term.is_fine for term in model.encoding.others if ":" in term.name] == [False, True]
    [pair] = effects_of(model, 10).pairs
    down, across = (scale.points[places] for scale, places in zip(pair.scales, pair.places, strict=True))
    grid = pd.MultiIndex.from_product([down, across], names=[scale.name for scale in pair.scales])
    scores = lrspark.score(model, grid.to_frame(index=False))["prediction"]
    assert np.nanstd(pair.values.ravel() - scores.to_numpy()) < 1e-6


def test_wild_targets_are_not_taken_for_effects_of_their_days():
    table = stormy(0)
    table["y"] = table.x + np.random.default_rng(0).standard_t(1.5, len(table))
    assert not fine_names(lrspark.train_linear(table, "y"))


def test_a_directed_date_gets_none():
    assert not fine_names(lrspark.train_linear(stormy(0), "y", increasing=["at"]))
