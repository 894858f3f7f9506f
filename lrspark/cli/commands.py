"""What each command does: a call to the Python interface, and its result printed."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from lrcore.errors import CheckFailed, UsageError
from lrcore.model.model import Model
from lrspark import api
from lrspark.cli import monitoring, render
from lrspark.console import ReaderGone, show
from lrspark.documents import Destination
from lrspark.exporting import format_named
from lrspark.output import kinds
from lrspark.output.guard import refuse_overlap

Result = tuple[Callable[[], dict[str, Any]], Callable[[], str]]  # as JSON, and as text
_GROUPS_AT_ONCE = 1000


class Failed(NamedTuple):
    """A result that is printed, and then fails the command."""

    result: Result
    error: CheckFailed


def _described(model: Model) -> dict[str, Any]:
    """With the groups as they are held, which is far smaller than as a list."""
    return replace(model, groups=()).describe() | ({"groups": model.groups} if model.groups else {})


def _show_json(result: dict[str, Any]) -> None:
    encode = partial(json.dumps, allow_nan=False)
    groups = iter(result.pop("groups", ()))
    text, separator, end = encode(result)[:-1], ', "groups": [', "}"
    while batch := list(islice(groups, _GROUPS_AT_ONCE)):
        show(text + separator + encode(batch)[1:-1], end="")
        text, separator, end = "", ", ", "]}"
    show(text + end)


def _train(
    kind: str, spark: Any, data: list[str], model: str, overwrite: bool = False, **options: Any
) -> Result:
    Destination(kinds.MODEL, model, overwrite, spark, [*data, *options.get("validation", ())]).check()
    trained = api.train(kind, data, spark, **options)
    api.save(trained, model, spark, overwrite=overwrite)
    return (
        partial(_described, trained),
        lambda: f"{render.model_text(trained, with_notices=False)}\n\nSaved to {model}",
    )


def _score(spark: Any, model: str, data: list[str], output: str, **options: Any) -> Result:
    refuse_overlap(output, [model])
    counts = api.score(api.load(model, spark), data, output=output, spark=spark, **options)
    return lambda: counts, lambda: f"Scored {counts['rows']:,} rows into {output}"


def _gated(measure: Callable[[], dict[str, Any]], text: Callable[[dict[str, Any]], str]) -> Result | Failed:
    try:
        figures = measure()
    except CheckFailed as error:
        return Failed((error.figures.copy, partial(text, error.figures)), error)
    return figures.copy, partial(text, figures)


def _evaluate(spark: Any, model: str, data: list[str], **options: Any) -> Result | Failed:
    loaded = api.load(model, spark)
    measure = partial(api.evaluate, loaded, data, spark=spark, **options)
    return _gated(measure, partial(monitoring.evaluation_text, loaded))


def _compare(spark: Any, old: str, new: str, data: list[str], **options: Any) -> Result | Failed:
    measure = partial(api.compare, api.load(old, spark), api.load(new, spark), data, spark=spark, **options)
    return _gated(measure, monitoring.comparison_text)


def _show(spark: Any, model: str) -> Result:
    loaded = api.load(model, spark)
    return partial(_described, loaded), lambda: render.model_text(loaded, with_notices=True)


def _report(spark: Any, model: str, output: str, data: list[str] | None = None, **options: Any) -> Result:
    Destination(kinds.REPORT, output, options.get("overwrite", False), spark, [model]).check()
    api.report(api.load(model, spark), data, output=output, spark=spark, **options)
    return lambda: {"output": output}, lambda: f"Wrote {output}"


def _export(
    spark: Any, model: str, output: str | None = None, format: str = "sql", overwrite: bool = False,
    **options: Any,
) -> Result:  # fmt: skip
    chosen = format_named(format, options)
    if output:
        Destination(chosen.kind, output, overwrite, spark, [model]).check()
    elif chosen.is_binary:
        raise UsageError(f"An export as {format} is not text, and is never printed. Give --output FILE.")
    loaded = api.load(model, spark)
    text = api.export(loaded, format=format, output=output, overwrite=overwrite, spark=spark, **options)
    if isinstance(text, bytes):
        return lambda: {"output": output}, lambda: f"Wrote {output}"
    shown = f"Wrote {output}" if output else text.removesuffix("\n")
    return lambda: {"output": output, format: text}, lambda: shown


def _bundle(spark: Any, dir: str, overwrite: bool = False) -> Result:
    from lrspark.cli.bundle import write_bundle

    paths = write_bundle(dir, overwrite, spark)
    return lambda: {"files": paths}, lambda: f"Wrote {', '.join(paths)}"


_COMMANDS: dict[str, Callable[..., Result | Failed]] = {
    "train": _train,
    "score": _score,
    "evaluate": _evaluate,
    "compare": _compare,
    "show": _show,
    "report": _report,
    "export": _export,
    "bundle": _bundle,
}


def run(words: tuple[str, ...], options: dict[str, Any], spark: Any, wants_json: bool) -> None:
    outcome = _COMMANDS[words[0]](*words[1:], spark, **options)
    as_json, as_text = outcome.result if isinstance(outcome, Failed) else outcome
    with suppress(ReaderGone):  # which must not change the status
        if wants_json:
            _show_json(as_json())
        else:
            show(as_text(), exact=words[0] == "export" and not options.get("output"))
    if isinstance(outcome, Failed):
        raise outcome.error
