"""Reading the leaderboard."""

from typing import Literal

from lrcore.model.fit import Standing
from lrcore.model.model import Model
from lrcore.settings import LINES


def loss_name(model: Model) -> str:
    return model.family.loss_name


def loss_of(member: Standing) -> float | None:
    return member["sgd_loss"] if member["polished_loss"] is None else member["polished_loss"]


def shape_of(member: Standing) -> str:
    return member.get("shape", LINES)


def shape_label(member: Standing) -> str:
    """A shape can compete both with its fine terms and without them."""
    return shape_of(member) + " + fine terms" * member.get("fine_terms", False)


def best_of_shapes(board: list[Standing]) -> dict[str, Standing]:
    """The kept member first. A leaderboard runs from best to worst."""
    best: dict[str, Standing] = {}
    for member in sorted(board, key=lambda member: not member["kept"]):
        best.setdefault(shape_label(member), member)
    return best


def shortlist(board: list[Standing], count: int) -> list[Standing]:
    """The best of each shape and then the best of the rest, in the leaderboard's order."""
    leaders = list(map(id, best_of_shapes(board).values()))
    places = sorted(range(len(board)), key=lambda place: id(board[place]) not in leaders)
    return [board[place] for place in sorted(places[:count])]


def cost(member: Standing, board: list[Standing]) -> str | None:
    """How much more it loses than the kept member, if both were taken as far."""
    kept = next((each for each in board if each["kept"]), member)
    step: Literal["sgd_loss", "polished_loss"] = (
        "sgd_loss" if kept["polished_loss"] is None else "polished_loss"
    )
    loss, least = member[step], kept[step]
    return None if member is kept or loss is None or not least else f"{loss / least - 1:+.2%}"
