"""The default model, with its curves and pairs, beside its rivals: speed, and loss on real tables."""

from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median

import mllib
import ours
import rivals
from judges import fresh_loss, loss_of
from measure import WARM_UP_SCALE, Race, Row, Runs, scratch
from public import all_flights, shared_tables

SIDES = {
    "ours": ours.default,
    "lines": partial(ours.default, **ours.LINES),
    "sklearn": rivals.sklearn,
    "lightgbm": rivals.lightgbm,
    "ebm": rivals.ebm,
}
EBM_RATIO = 20


def _lightgbm_note(data):
    return Path(scratch(f"lightgbm-loss-{data.name}-{data.rows}"))


def below_lightgbm(data, mine, theirs):
    """Notes LightGBM's loss for the Spark case, which runs in another process."""
    _lightgbm_note(data).write_text(str(loss_of(theirs, data.test_path)))
    return fresh_loss(data, mine, theirs, tolerance=0)


def below_both(data, mine, theirs):
    if not _lightgbm_note(data).exists():
        below_lightgbm(data, mine, rivals.lightgbm(data))
    is_good, figures = fresh_loss(data, mine, theirs, tolerance=0)
    limit = float(_lightgbm_note(data).read_text())
    return is_good and loss_of(mine, data.test_path) <= limit, f"{figures}, LightGBM {limit:.6f}"


def flights(clock):
    table, sides = all_flights(clock.scale), [ours.default] + [rivals.lightgbm] * (not clock.ours_only)
    for side in sides:
        side(all_flights(WARM_UP_SCALE))
    runs = [Runs(partial(side, table)) for side in sides]
    count, seconds, *peer_seconds = clock.best(*runs)
    loss, *peer_loss = (table.loss(each.result) for each in runs)
    row = Row(seconds=seconds, runs=count, passes=runs[0].result.passes, quality=f"test loss {loss:.6f}")
    if peer_seconds:
        row.peer, row.peer_seconds, row.met = "LightGBM", peer_seconds[0], loss <= peer_loss[0]
        row.quality = f"{'' if row.met else 'WORSE: '}{row.quality}, peer {peer_loss[0]:.6f}"
    return row


@cache
def _warm(model):
    SIDES[model](min(shared_tables().values(), key=lambda table: table.rows))


@cache
def measured(model, table):
    """Seconds and test loss. Each model is fitted once to a table, for its speed and its quality alike."""
    _warm(model)
    runs = Runs(partial(SIDES[model], table))
    return runs.best_of(1), table.loss(runs.result)


def every_table(clock):
    """A scale below 1 keeps that share of the tables, the smallest."""
    tables = sorted(shared_tables().values(), key=lambda table: table.rows)
    if not (tables := tables[: max(2, round(len(tables) * clock.scale))]):
        return Row(quality="skipped: no ../shared/data/tables")
    seconds, losses = zip(*(measured("ours", table) for table in tables), strict=True)
    row = Row(seconds=sum(seconds), runs=1, quality=f"{len(tables)} tables")
    if not clock.ours_only:
        peer_seconds, peer_losses = zip(*(measured("ebm", table) for table in tables), strict=True)
        ratio = geometric_mean(losses) / geometric_mean(peer_losses)
        row.peer, row.peer_seconds, row.target = "EBM, 2 bags", sum(peer_seconds), f"{EBM_RATIO}x"
        row.met = ratio <= 1 and row.peer_seconds / row.seconds >= EBM_RATIO
        row.quality = f"{'WORSE: ' * (ratio > 1)}{row.quality}, with {ratio:.3f} times the peer's test loss"
        # EBM is so slow on a few large tables that they could carry the ratio of the sums.
        speedups = (theirs / own for theirs, own in zip(peer_seconds, seconds, strict=True))
        row.quality += f"; {median(speedups):.1f}x on the median table"
    return row


def one_table(table, clock):
    results = {model: measured(model, table) for model in list(SIDES)[: 2 if clock.ours_only else None]}
    seconds, losses = ({model: pair[part] for model, pair in results.items()} for part in (0, 1))
    details = {"rows": table.rows, "losses": losses, "seconds": seconds, "reference": table.reference}
    return Row(seconds=seconds["ours"], runs=1, quality=f"test loss {losses['ours']:.5g}", details=details)


LOCAL = {
    "default/bent": Race("bent", ours.default, {"LightGBM": rivals.lightgbm}, below_lightgbm, 3),
    "default/flights": flights,
    "default/tables": every_table,
    # Lines are right for these, so they show what looking for shapes costs. Compare commits with --ours-only.
    "default/dense": Race("dense", ours.default),
    "default/clicks": Race("clicks", ours.default),
}
SPARK = {
    "default/bent-spark": Race(
        "bent",
        lambda data: ours.default(data, spark=mllib.session()),
        {"MLlib GBTClassifier": mllib.boosted},
        below_both,
        6,
    )
}
TABLES = {f"tables/{name}": partial(one_table, table) for name, table in shared_tables().items()}
