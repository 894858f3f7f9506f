"""The section about the contest: the shapes and penalties that competed."""

from typing import Any

from lrcore.model import standings
from lrcore.model.fit import Standing
from lrcore.model.model import Model
from lrcore.model.standings import loss_name, loss_of, shape_of
from lrcore.settings import LINES
from lrspark.reporting.canvas import BLUE, ORANGE, plot
from lrspark.reporting.markup import Html, badge, figure, note, plots, section, table

_MOST_MEMBERS = 10
_MOST_PENALTY_CURVES = 6


def _penalty_curve(model: Model, board: list[Standing]) -> Html:
    """Along the penalty that varies most, with a line for each value of the other."""
    members: list[Any] = [member for member in board if shape_of(member) == LINES]
    along, other = sorted(("l2", "l1"), key=lambda name: -len({member[name] for member in members}))
    is_polished = any(member["polished_loss"] is not None for member in members)
    key = "polished_loss" if is_polished else "sgd_loss"
    lines: dict[float, dict[float, float]] = {}
    for member in members:
        if member[key] is not None:
            line = lines.setdefault(member[other], {})
            line[member[along]] = min(member[key], line.get(member[along], member[key]))
    penalties = {penalty for line in lines.values() for penalty in line}
    if len(penalties) < 2:
        return Html()

    def draw(axes: Any) -> None:
        for place, (fixed, line) in enumerate(list(lines.items())[:_MOST_PENALTY_CURVES]):
            label = f"{other.upper()} {fixed:g}" if len(lines) > 1 else None
            points = zip(*sorted(line.items()), strict=True)
            axes.plot(*points, "o-", markersize=4, color=None if place else BLUE, label=label)
        best: Any = standings.best_of_shapes(board)[LINES]
        label = "Kept" if best["kept"] else "Best with lines"
        axes.plot(best[along], loss_of(best), "o", color=ORANGE, markersize=9, label=label)
        if 0 in penalties:
            axes.set_xscale("symlog", linthresh=min(penalties - {0}))
        else:
            axes.set_xscale("log")
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:g}")

    caption = "For straight lines. Too small a penalty fits noise, and too large a one ignores signal."
    return figure(
        "Penalty curve", caption, plot(f"{along.upper()} penalty", f"Held-out {loss_name(model)}", draw)
    )


def leaderboard(model: Model) -> Html:
    if not model.fit.selection or not (board := model.fit.selection.leaderboard):
        return Html()
    rows = (
        [
            badge("kept", "good") if member["kept"] else "",
            standings.shape_label(member),
            *(member["l2"], member["l1"], member["learning_rate"]),
            *(member["sgd_loss"], member["polished_loss"], standings.cost(member, board)),
        ]
        for member in standings.shortlist(board, _MOST_MEMBERS)
    )
    text = f"Candidates compared: {len(board):,}. Figures are held-out {loss_name(model)}; lower is better."
    text += " The cost is the loss beyond the kept one's."
    if len(standings.best_of_shapes(board)) > 1:
        text += " A richer shape is kept only if it clearly wins."
    if any("auc" in member for member in board):
        text += " They were ranked by AUC."
    header = ("", "Shape", ">L2", ">L1", ">Learning rate", ">After SGD", ">Polished", ">Cost")
    curve = _penalty_curve(model, board)
    return section(
        "How it was chosen", note(text), table(header, rows, len(board)), plots(curve) if curve else ""
    )
