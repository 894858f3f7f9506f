"""Every command and flag. One that is not given is absent from the result, so a config file can fill it."""

import argparse
from collections.abc import Callable
from typing import Any

from lrcore.settings import DEFAULT_POWER, GLM_FAMILIES, SHAPES, as_tuple
from lrspark.sources.options import FORMATS, QUOTINGS, READERS
from lrspark.version import __version__

COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COL"}
PENALTIES: dict[str, Any] = {"nargs": "+", "action": "extend", "type": float, "metavar": "X"}
SWITCH: dict[str, Any] = {"action": "store_true"}
_DATA_HELP = "a file, folder, glob or URI, or table:NAME on Spark"
_KINDS = {
    "simple": "the best single attribute, by least squares",
    "logistic": "an ensemble of SGD members, the best of them kept",
    "linear": "all attributes, by least squares or ridge",
    "glm": "counts or costs: Poisson, Gamma or Tweedie, with a log link",
}

Add = Callable[..., Any]


class _Repeatable(argparse.Action):
    """One value, or a list of them if the flag is given again."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        earlier = as_tuple(getattr(namespace, self.dest, None))
        setattr(namespace, self.dest, [*earlier, values] if earlier else values)


def probability(text: str) -> float | str:
    """Or the name of a rule. argparse shows this function's name in its error."""
    return text if text.isidentifier() else float(text)


def _common(parser: argparse.ArgumentParser, reads_data: bool = True) -> None:
    if reads_data:
        add: Add = parser.add_argument_group("reading").add_argument
        add("--where", metavar="SQL", help="keep these rows, as in \"day >= '2027-01-31'\"")
        add("--format", choices=FORMATS, help="default: from the extension")
        add("--names", **COLUMNS, help="column names for a file with no header")
        add("--separator", metavar="CHAR", help="default: found from the file")
        add("--quoting", choices=QUOTINGS, help="how a cell holds a quote; default: found from the file")
        add("--decimal", choices=(".", ","), metavar="MARK", help=". or , where the file leaves it in doubt")
        add("--encoding", metavar="NAME", help="default: utf-8")
        add("--reader", choices=READERS, help="who reads the files on Spark")
    add = parser.add_argument_group("running").add_argument
    add("--master", metavar="URL", help="run on Spark: local[*], spark://..., yarn or sc://...")
    add("--config", metavar="FILE.toml", help="the same settings from a file; flags win")
    add("--json", **SWITCH, help="print one JSON object")
    add("--debug", **SWITCH, help="show the trace of an error")


def _column_flags(add: Add, kind: str) -> None:
    add("--features", **COLUMNS, help="default: every usable column")
    add("--exclude", **COLUMNS, help="columns to leave out")
    add("--numeric", **COLUMNS, help="read these as numbers")
    if kind != "simple":
        add("--formula", metavar="TERMS", help="in place of --features, as in 'a * g + log(b) + curve(c)'")
        add(
            "--reference",
            **COLUMNS | {"metavar": "COL=LEVEL"},
            help="the level that others are measured against (default with --l2 0: the commonest)",
        )
        add("--categorical", **COLUMNS, help="read these as categories")
        add("--text", **COLUMNS, help="read these as words")
        add("--max-levels", type=int, metavar="N", help="levels or words a column keeps (default: 200,000)")
    add("--date-format", metavar="PATTERN", help="such as %%d/%%m/%%Y, where dates are ambiguous")
    add("--clip", **SWITCH, help="limit each numeric column to its 0.01%% and 99.99%% quantiles")
    add("--weight", metavar="COL", help="row weights")
    add("--offset", metavar="COL", help="a fixed term in the margin")
    if kind == "glm":
        add("--exposure", metavar="COL", help="such as years insured; its logarithm is an offset")
    elif kind != "logistic":
        add("--by", **COLUMNS, help="one model for each group")


def _ensemble_flags(add: Add) -> None:
    add(
        "--positive",
        metavar="VALUE",
        action=_Repeatable,
        help="default: the later of two classes in natural order. Of more, "
        "it is fitted against the rest; repeat it for several",
    )
    add("--class-weight", choices=("balanced",), help="give each class the same total weight")
    add("--no-polish", dest="polish", action="store_false", help="keep the best member after SGD alone")
    add("--epochs", type=int, metavar="N", help="of SGD (default: 1, or 10 with --no-polish)")
    add("--bootstrap", type=int, metavar="N", help="resampled members for each setting")
    add("--select", choices=("log_loss", "auc"), help="default: log_loss")
    add(
        "--threshold",
        type=probability,
        metavar="P|f1|youden",
        help="predict positive above it (default: 0.5)",
    )


def _validation_flags(add: Add) -> None:
    add("--holdout", type=float, metavar="SHARE", help="of the rows to hold out")
    add("--folds", type=int, metavar="K", help="cross-validate")
    add("--holdout-time", metavar="COL", help="hold out the latest rows; COL is fitted only if in --features")
    add("--holdout-group", metavar="COL", help="keep each group's rows on one side")
    add("--validation", nargs="+", action="extend", metavar="DATA", help="judge the members on this data")


def _train(parser: argparse.ArgumentParser, kind: str) -> None:
    parser.add_argument("data", nargs="*", metavar="DATA", help=_DATA_HELP)
    parser.add_argument("--target", metavar="COL", help="the column to predict (required)")
    parser.add_argument("--model", metavar="PATH", help="the model file to write (required)")
    parser.add_argument("--overwrite", **SWITCH, help="replace a file that is not a model")
    _column_flags(parser.add_argument_group("columns").add_argument, kind)
    add = parser.add_argument_group("fitting").add_argument
    if kind == "glm":
        add(
            "--family",
            choices=GLM_FAMILIES,
            help="for counts, amounts above 0, or amounts often 0 (required)",
        )
        add(
            "--power",
            type=float,
            metavar="P",
            help=f"of the mean in tweedie's variance (default: {DEFAULT_POWER})",
        )
    if kind != "simple":
        add(
            "--l2", **PENALTIES, help="one value, or several to search (default: searched; 0 gives inference)"
        )
        add(
            "--shape",
            choices=SHAPES,
            help="the richest that may compete (default: pairs; lines with a penalty)",
        )
        add(
            "--missing",
            choices=("indicator", "mean", "drop"),
            help="for a missing number (default: indicator)",
        )
        add("--increasing", **COLUMNS, help="the prediction never falls as these rise")
        add("--decreasing", **COLUMNS, help="the prediction never rises as these rise")
        add("--no-intercept", dest="intercept", action="store_false", help="fit no intercept")
        add("--robust", **SWITCH, help="standard errors that assume no variance; implies --l2 0")
        add("--cluster", metavar="COL", help="the same, where rows that share COL are not independent")
    if kind in ("logistic", "glm"):
        add("--l1", **PENALTIES, help="one value, or several to search (default: 0)")
    if kind == "logistic":
        _ensemble_flags(add)
    if kind != "simple":
        _validation_flags(parser.add_argument_group("validation").add_argument)
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--sample-rows", type=int, metavar="N", help=argparse.SUPPRESS)
    _common(parser)


def _using_a_model(parser: argparse.ArgumentParser, command: str) -> None:
    add, reads_data = parser.add_argument, command in ("score", "evaluate", "compare", "report")
    if command == "compare":
        add("old", nargs="?", metavar="OLD", help="the model in use")
        add("new", nargs="?", metavar="NEW", help="the model that might replace it")
    else:
        add("model", nargs="?", metavar="MODEL", help="a model file")
    if reads_data:
        add("data", nargs="*", metavar="DATA", help=_DATA_HELP)
    if command == "score":
        add("--output", metavar="PATH", help=".csv, table:NAME on Spark, or else Parquet (required)")
        add("--overwrite", **SWITCH, help="replace an existing output")
        add("--append", **SWITCH, help="add the rows to an existing table")
        add("--keep", **COLUMNS, help="input columns to pass through (default: all)")
        add("--reasons", type=int, metavar="N", help="add the N columns that moved each score most")
        add("--adverse", **SWITCH, help="give only the reasons that raise the score")
        add("--interval", type=float, metavar="LEVEL", help="such as 0.95: add each score's low and high")
        add("--max-unseen", type=float, metavar="SHARE", help="fail if a column has more unseen levels")
        add("--max-missing", type=float, metavar="SHARE", help="fail if a column has more missing values")
    elif command == "evaluate":
        add("--weight", metavar="COL", help="row weights (default: the training weights, if present)")
        add("--by", **COLUMNS, help="split the metrics by segment")
        add("--max-drift", type=float, metavar="PSI", help="fail if the score or a column drifts further")
    elif command == "compare":
        add("--weight", metavar="COL", help="row weights (default: the training weights, if present)")
        add("--require-better", **SWITCH, help="fail unless the new model's loss is clearly lower")
    elif command == "report":
        add("--output", metavar="FILE.html", help="the page to write (required)")
        add("--overwrite", **SWITCH, help="replace a file that is not a report")
    elif command == "export":
        add("--format", metavar="NAME", help="sql (the default) or onnx to score, or csv for the terms")
        add("--dialect", choices=("spark", "duckdb", "postgres"), help="(required for sql)")
        add("--table", metavar="NAME", help="the table to select from (required for sql)")
        add("--output", metavar="FILE", help="default: standard output (required for onnx)")
        add("--overwrite", **SWITCH, help="replace a file that is not an earlier export")
    if command in ("score", "export"):
        add("--prefix", metavar="TEXT", help="put before the names of the score columns")
    _common(parser, reads_data)


def build_parsers() -> dict[tuple[str, ...], argparse.ArgumentParser]:
    """Each parser, under the words that lead to it."""
    root = argparse.ArgumentParser(
        "lrspark", description="Regression from raw tables, on Spark or on one machine."
    )
    root.add_argument("--version", action="version", version=f"lrspark {__version__}")
    parsers: dict[tuple[str, ...], argparse.ArgumentParser] = {(): root}
    leaf: dict[str, Any] = {"argument_default": argparse.SUPPRESS, "allow_abbrev": False}
    commands = root.add_subparsers(metavar="COMMAND", required=True)
    train = commands.add_parser("train", help="fit a model: simple, logistic, linear or glm")
    kinds = train.add_subparsers(metavar="KIND", required=True)
    for kind, summary in _KINDS.items():
        parsers["train", kind] = kinds.add_parser(kind, help=summary, description=f"Fit {summary}.", **leaf)
        _train(parsers["train", kind], kind)
    for command, summary in (
        ("score", "add predictions to rows"),
        ("evaluate", "measure a model, and drift, on new data"),
        ("compare", "measure two models on the same rows"),
        ("show", "print a model"),
        ("report", "write an HTML page about a model"),
        ("export", "write a model as SQL or ONNX, or its terms as CSV"),
    ):
        parsers[(command,)] = commands.add_parser(
            command, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", **leaf
        )
        _using_a_model(parsers[(command,)], command)
    summary = "write spark-submit's scripts, and lrspark.zip for --py-files"
    parsers[("bundle",)] = bundle = commands.add_parser(
        "bundle", help=summary, description=f"{summary[0].upper()}{summary[1:]}.", **leaf
    )
    bundle.add_argument("dir", nargs="?", metavar="DIR", help="the folder to write them in")
    bundle.add_argument("--overwrite", **SWITCH, help="replace files that are not an earlier bundle's")
    _common(bundle, reads_data=False)
    commands.add_parser("mahout", help="Mahout 0.9's trainlogistic and runlogistic, and import of its models")
    return parsers
