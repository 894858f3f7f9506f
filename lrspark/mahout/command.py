"""The arguments of `lrspark mahout`, which are Mahout 0.9's."""

import argparse
import math
from itertools import chain, repeat
from typing import NoReturn

from lrcore import limits
from lrcore.errors import UsageError
from lrcore.mahout.model import KINDS, Recipe

_TYPES_HELP = "numeric, word or text for each predictor in turn; the last one repeats"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="lrspark mahout", description="Mahout 0.9's logistic regression and its model files."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    train = commands.add_parser("trainlogistic", help="train with Mahout's recipe, and write its model file")
    flag = train.add_argument
    flag("--input", required=True, metavar="FILE", help="CSV with a header")
    flag("--output", required=True, metavar="FILE", help="the model file to write")
    flag("--target", required=True, metavar="NAME", help="the label column; the first row's label is class 0")
    flag("--categories", required=True, type=int, metavar="N", help="the number of classes: 2")
    flag("--predictors", required=True, nargs="+", metavar="NAME", help="the columns to learn from")
    flag("--types", required=True, nargs="+", choices=KINDS, metavar="TYPE", help=_TYPES_HELP)
    flag("--features", type=int, default=1000, metavar="F", help="length of the hashed vector (1000)")
    flag("--passes", type=int, default=2, metavar="N", help="passes over the file (2)")
    flag("--rate", type=float, default=1e-3, metavar="R", help="initial learning rate (0.001)")
    flag("--lambda", type=float, default=1e-4, dest="l1", metavar="L", help="L1 strength (0.0001)")
    flag("--noBias", action="store_false", dest="has_intercept", help="fit no intercept")
    flag("--overwrite", action="store_true", help="replace a file that is not a Mahout model")

    run = commands.add_parser("runlogistic", help="score a labelled file with a Mahout model")
    flag = run.add_argument
    flag("--input", required=True, metavar="FILE", help="CSV with a header")
    flag("--model", required=True, metavar="FILE", help="a model file from trainlogistic")
    flag("--scores", action="store_true", help="print each row's class, score and log-likelihood")
    flag("--auc", action="store_true", help="print the AUC")
    flag("--confusion", action="store_true", help="print the confusion and entropy tables")
    for command in (train, run):
        command.add_argument("--quiet", action="store_true", help="has no effect, as in Mahout")

    flag = commands.add_parser("import", help="turn a Mahout model into an ordinary one").add_argument
    flag("source", metavar="MODEL.bin", help="a model file from trainlogistic")
    flag("--model", required=True, metavar="PATH", help="the lrspark model to write")
    flag("--overwrite", action="store_true", help="replace a file that is not an lrspark model")
    return parser


def _recipe(flags: argparse.Namespace) -> Recipe:
    if flags.categories != 2:
        raise UsageError("--categories must be 2. For more classes, use `lrspark train logistic`.")
    if not 1 <= flags.features <= limits.FEATURES:
        raise UsageError(f"--features must be from 1 to {limits.FEATURES:,}.")
    if flags.passes < 1:
        raise UsageError("--passes must be at least 1.")
    if not (0 <= flags.rate < math.inf and 0 <= flags.l1 < math.inf):
        raise UsageError("--rate and --lambda must be finite, and not negative.")
    if flags.target in flags.predictors:
        raise UsageError(f"{flags.target!r} is the target. Remove it from --predictors.")
    types = dict(zip(flags.predictors, chain(flags.types, repeat(flags.types[-1])), strict=False))
    return Recipe(flags.target, types, flags.features, flags.has_intercept, flags.l1, flags.rate)


def main(argv: list[str]) -> int:
    flags = _parser().parse_args(argv)
    from lrspark.mahout import actions

    if flags.command == "trainlogistic":
        actions.train(_recipe(flags), flags.input, flags.output, flags.passes, flags.overwrite)
    elif flags.command == "runlogistic":
        by_default = not (flags.scores or flags.auc or flags.confusion)
        actions.run(
            flags.model, flags.input, flags.scores, flags.auc or by_default, flags.confusion or by_default
        )
    else:
        actions.import_model(flags.source, flags.model, flags.overwrite)
    return 0
