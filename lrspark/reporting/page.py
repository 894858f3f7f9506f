"""The report: one pass over the data, if there is any, and then a page made from aggregates alone."""

from typing import Any

from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.model import caveats
from lrcore.model.effects import effects_of
from lrcore.model.model import Model
from lrcore.model.wording import Wording
from lrcore.score.evaluation import Evaluator
from lrcore.score.residuals import Density, WithDensities
from lrspark.provenance import without_secrets
from lrspark.reporting import classes, effects, regression, search, shapes, summary, terms
from lrspark.reporting.markup import STYLE, Html, note, section, shortened, tag
from lrspark.reporting.record import Measured, record

_MOST_NOTICES = 50
_HEAD = (
    '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    f"<style>{STYLE}</style>"
)


def render(model: Model, measured: Measured | None, version: str, context: RunContext) -> str:
    result, targets, residuals = _measure(model, measured.source, context) if measured else ({}, None, None)
    metrics, basis = _best_metrics(model, result)
    words, found = Wording(model), effects_of(model, effects.MOST_COLUMNS)
    body = tag(
        "main",
        summary.header(words, found, metrics, basis, result),
        record(model, measured, result.get("rows"), version),
        _notices([*(model.fit.notices or ()), *result.get("notices", ())]),
        effects.drivers(words, found),
        shapes.curves(words, found),
        shapes.pairs(words, found),
        classes.curves(model, metrics),
        regression.fit(model, targets, residuals),
        terms.coefficients(words),
        regression.ranking(words),
        regression.groups(words),
        effects.drift(result),
        classes.per_class(model, metrics),
        search.leaderboard(model),
        terms.shared_coefficients(words),
    )
    return f"{_HEAD}{tag('title', summary.title(model))}</head><body>{body}</body></html>\n"


def _measure(
    model: Model, source: Data, context: RunContext
) -> tuple[dict[str, Any], Density | None, Density | None]:
    evaluator = Evaluator(model, source)
    totals, targets, residuals = evaluator.rows(source, context).fold(WithDensities(evaluator)) or (None,) * 3
    return evaluator.present(totals, context), targets, residuals


def _best_metrics(model: Model, result: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The most telling metrics at hand, and the rows that they come from."""
    if "baseline" in result:
        weights = f", weighted by {result['weight_column']}" if "weight_column" in result else ""
        return result, f"Measured on the {result['rows']:,} rows given to this report{weights}."
    if model.fit.selection:
        held_out = model.fit.selection.held_out
        weights = ", with class weights" * caveats.has_class_weights(model)
        rows = f"{held_out['rows']:,} held-out rows{weights}"
        return held_out, f"Measured on {rows}, which also chose among the candidates."
    if training := model.fit.training:
        subject = "Measured, each row by its own group's model," if model.by else "Measured"
        return training, f"{subject} on the training rows. Expect somewhat worse on new ones."
    return {}, "The model holds no measure of its quality. Give the report data that holds the target."


def _notices(notices: list[str]) -> Html:
    notices = list(dict.fromkeys(map(without_secrets, notices)))
    if not notices:
        return Html()
    items = (tag("li", shortened(text, 1000)) for text in notices[:_MOST_NOTICES])
    rest = len(notices) - _MOST_NOTICES
    return section("Worth knowing", tag("ul", *items), note(f"And {rest:,} more.") if rest > 0 else "")
