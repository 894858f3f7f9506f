"""A new family, or a new kind of term, is one class. Solvers, the scorer and exports need no change."""

from contextlib import ExitStack
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pytest import approx

import lrspark
from lrcore.columns.column import Column
from lrcore.context import RunContext
from lrcore.expression import ZERO, apply, if_known, number
from lrcore.families import Derivatives, Family, Gaussian
from lrcore.fit.contest import fit_each
from lrcore.fit.encode import encode
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.outcome import to_model
from lrcore.fit.table import read_table
from lrcore.fit.train import fit_ensemble
from lrcore.penalties import NO_PENALTY
from lrcore.settings import Settings
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling
from lrcore.terms.term import Entry, OfOneColumn
from lrspark.engines.local import LocalSource

KNOT = 0.5
# With fewer rows than the table has, the fit makes passes over blocks, as it does on a cluster.
BOTH_WAYS = pytest.mark.parametrize("sample_rows", [50_000, 500])


class Poisson(Family):
    name, link = "poisson in a test", "log"

    def derivatives(self, margins, targets, with_curvature=False):
        means = np.exp(np.minimum(margins, 80))
        own = targets * np.log(np.maximum(targets, 1)) - targets  # so that the loss is half the deviance
        loss = (means - targets * margins + own)[:, 0]
        return Derivatives(loss, means - targets, means if with_curvature else None)

    def start(self, mean):
        return np.log(mean)

    def mean_expression(self, margins):
        return [apply("exp", margins[0])]


@dataclass(frozen=True)
class Hinge(OfOneColumn):
    kind = "hinge in a test"

    column: Column
    knot: float

    def names(self):
        return [f"{self.name} above {self.knot}"]

    def expression(self):
        value = number(self.column)
        return [Entry(ZERO, if_known(value, apply("greatest", value - self.knot, 0), 0))]

    def to_json(self):
        return {"column": self.column.to_json(), "knot": self.knot}

    @classmethod
    def from_json(cls, entry):
        return cls(Column.from_json(entry["column"]), entry["knot"])


def policies(rows=3000):
    random = np.random.default_rng(0)
    x, is_urban, exposure = random.normal(size=rows), random.random(rows) < 0.3, random.normal(0, 0.3, rows)
    cost = 1 - x + 3 * np.maximum(x - KNOT, 0) + is_urban + random.normal(size=rows)
    return pa.table(
        {
            "x": pa.array(x, mask=np.arange(rows) % 20 == 0),
            "area": np.where(is_urban, "urban", "rural"),
            "exposure": exposure,
            "claims": random.poisson(np.exp(0.2 + 0.5 * x - 0.4 * is_urban + exposure)),
            "cost": cost,
            "is_dear": cost > 1.5,
        }
    )


TABLE = policies()
X = TABLE["x"].to_numpy()
STRAIGHT = np.column_stack(
    [
        np.ones(len(X)),
        np.where(np.isnan(X), np.nanmean(X), X),
        np.isnan(X),
        TABLE["area"].to_numpy() == "urban",
    ]
)
BENT = np.nan_to_num(np.maximum(X - KNOT, 0))


def reloaded(model, folder):
    lrspark.save(model, folder / "model.json")
    return lrspark.load(folder / "model.json")


def in_duckdb(model, column):
    with duckdb.connect() as database:
        database.register("policies", TABLE)
        statement = lrspark.export(model, dialect="duckdb", table="policies")
        return pa.table(database.sql(statement))[column].to_numpy()


def fit_poisson(penalties, sample_rows):
    l2 = [penalty.l2 for penalty in penalties]
    settings = Settings("claims", ("x", "area"), offset="exposure", l2=l2, sample_rows=sample_rows)
    [model] = fit_ensemble(LocalSource(TABLE), Poisson(), settings, penalties, RunContext())
    reference = sm.GLM(
        TABLE["claims"].to_numpy(), STRAIGHT, sm.families.Poisson(), offset=TABLE["exposure"].to_numpy()
    )
    return model, reference.fit()


@BOTH_WAYS
def test_a_new_family_is_fitted_saved_scored_evaluated_and_exported(sample_rows, tmp_path):
    model, reference = fit_poisson([NO_PENALTY], sample_rows)
    model = reloaded(model, tmp_path)
    assert isinstance(model.family, Poisson) and model.kind == "glm"
    assert [model.intercept, *model.coefficients.values()] == approx(reference.params, rel=1e-6)
    predictions = lrspark.score(model, TABLE)["prediction"].to_numpy()
    assert predictions == approx(reference.fittedvalues, rel=1e-6)
    assert lrspark.evaluate(model, TABLE)["rmse"] == approx(np.mean(reference.resid_response**2) ** 0.5)
    assert in_duckdb(model, "prediction") == approx(predictions, rel=1e-9)


@BOTH_WAYS
def test_a_penalty_is_chosen_for_a_new_family(sample_rows):
    model, reference = fit_poisson([], sample_rows)
    assert len(model.details["leaderboard"]) > 1
    assert lrspark.score(model, TABLE)["prediction"].to_numpy() == approx(reference.fittedvalues, rel=0.2)


def fit_with_hinge(target, family, sample_rows):
    settings, context = Settings(target, ("x", "area"), l2=0, sample_rows=sample_rows), RunContext()
    with ExitStack() as caches:
        table = read_table(LocalSource(TABLE), None, family, settings, False, True, context, caches)
        encoding, scaling = table.straight_terms(settings, True, context)
        hinge = Hinge(encoding.columns["x"], KNOT)
        sums = table.blocks.fold(lambda block: _sums(hinge.matrix(block).toarray()))
        rows = table.profile.counts.used
        own = Scaling.unscaled(sums[0] / rows, sums[1] / rows, sums[2])
        encoding, scaling = (
            Encoding(encoding.lines, (*encoding.others, hinge)),
            Scaling.joined([scaling, own]),
        )
        encoded = encode(table, encoding, scaling, settings, table.passes, context)
        ensemble = Ensemble(encoded, settings, True, context)
        [result] = fit_each(ensemble, [NO_PENALTY])
        return to_model(result, context)


def _sums(values):
    return values.sum(axis=0), (values**2).sum(axis=0), (values != 0).sum(axis=0)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("target", "family", "their_family", "column"),
    [
        ("cost", Gaussian(), sm.families.Gaussian(), "prediction"),
        ("is_dear", None, sm.families.Binomial(), "probability"),
    ],
)
def test_a_new_term_is_fitted_saved_explained_and_exported(
    target, family, their_family, column, sample_rows, tmp_path
):
    model = reloaded(fit_with_hinge(target, family, sample_rows), tmp_path)
    terms = np.column_stack([STRAIGHT, BENT])
    reference = sm.GLM(TABLE[target].to_numpy().astype(float), terms, their_family).fit()
    assert list(model.coefficients) == ["x", "x=(missing)", "area=urban", "x above 0.5"]
    assert [model.intercept, *model.coefficients.values()] == approx(reference.params, rel=1e-6)
    scored = lrspark.score(model, TABLE, reasons=2).to_pandas()
    assert scored[column].to_numpy() == approx(reference.fittedvalues, abs=1e-6)
    effect = terms[:, [1, 2, 4]] @ reference.params[[1, 2, 4]]
    credited = np.where(scored.reason_1 == "x", scored.reason_1_amount, scored.reason_2_amount)
    assert credited == approx(effect - effect.mean(), abs=1e-5)
    assert lrspark.evaluate(model, TABLE)["missing"] == {"x": np.isnan(X).sum()}
    assert in_duckdb(model, column) == approx(scored[column].to_numpy(), abs=1e-9)
