"""What each `lrspark mahout` command does."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from lrcore import limits
from lrcore.columns.labels import label_text
from lrcore.columns.names import listed
from lrcore.errors import DataError
from lrcore.link import probabilities
from lrcore.mahout import binary, printing
from lrcore.mahout.convert import to_model
from lrcore.mahout.encoder import Encoder
from lrcore.mahout.learner import LEARNING_STEPS, Learner
from lrcore.mahout.model import MahoutModel, Recipe
from lrcore.model.document import to_json
from lrcore.score.margins import Margins
from lrspark.console import notice, show
from lrspark.documents import Destination
from lrspark.mahout.reading import Examples
from lrspark.output import kinds
from lrspark.output.guard import refuse_overlap
from lrspark.sources.discover import find_files

# A file up to this size is encoded once. A larger one is read again in each pass.
_KEPT_BYTES = 32 << 20


def train(recipe: Recipe, data: str, output: str, passes: int, overwrite: bool = False) -> None:
    examples, encoder, learner = Examples(data, recipe), Encoder(recipe), Learner(recipe)
    refuse_overlap(output, examples.files.paths)
    destination = Destination(kinds.MAHOUT_MODEL, output, overwrite)
    destination.check()

    def encoded() -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        return ((encoder.encode(table), classes) for table, classes in examples)

    kept = list(encoded()) if passes > 1 and examples.files.size <= _KEPT_BYTES else None
    for _ in range(passes):
        rows = 0
        for block, classes in kept or encoded():
            learner.learn(block, classes)
            rows += len(classes)
        if len(examples.labels) < 2:
            raise DataError(
                f"The target {recipe.target!r} has only one class in {data}, {examples.labels[0]!r}. "
                "A classifier needs rows of two."
            )
        limits.refuse_above(
            binary.MOST_STEPS - 1, rows * passes, "steps (rows times passes)", "Lower --passes."
        )
    model = learner.finish(examples.labels)
    destination.write(binary.to_bytes(model))
    _print(printing.model_lines(model, encoder.trace))
    examples.report_surplus()
    _report_collisions(encoder)
    if model.step - 1 > LEARNING_STEPS:
        notice(
            f"Mahout's recipe stops learning after about {LEARNING_STEPS:,} rows, counting every pass, and "
            f"this run had {model.step - 1:,}. `lrspark train logistic` learns from all of them."
        )


def run(model_path: str, data: str, scores: bool, auc: bool, confusion: bool) -> None:
    source = _read_model(model_path)
    model = to_model(source)
    examples = Examples(data, source.recipe, source.labels)
    summary = printing.Summary()
    for table, classes in examples:
        chances = probabilities(Margins(model, table).total())[:, 0]
        if scores:
            _print([] if summary.rows else [printing.SCORES_HEADER])
            _print(printing.score_lines(chances, classes))
        summary.add(chances, classes)
    examples.report_surplus()
    if auc:
        _print([summary.auc_line()])
        if summary.ranking.auc is None:
            notice(
                f"{data} holds only one class, so AUC is undefined. Like Mahout, this command prints 0.50."
            )
    if confusion:
        _print(summary.confusion_lines())


def import_model(model_path: str, output: str, overwrite: bool = False) -> None:
    source = _read_model(model_path)
    refuse_overlap(output, [model_path])
    if len(set(map(label_text, source.labels))) < 2:
        raise DataError(
            f"The labels of {model_path}, {listed(source.labels)}, are two spellings of one class. "
            "Relabel the rows and train again."
        )
    Destination(kinds.MODEL, output, overwrite).write(to_json(to_model(source)).encode())
    meaning = f"It gives the probability that {source.recipe.target} is {source.labels[1]}."
    show(f"Wrote {output}. {meaning}")
    _report_collisions(Encoder(source.recipe))


def _read_model(path: str) -> MahoutModel:
    file, *others = find_files([path])
    if others or file.size > binary.LARGEST_FILE:
        raise DataError(f"{path} is not one Mahout model file of at most {binary.LARGEST_FILE:,} bytes.")
    with file.reading(), file.open() as stream:
        return binary.from_bytes(stream.read(), path)


def _report_collisions(encoder: Encoder) -> None:
    if groups := encoder.collisions():
        notice(
            f"These terms hash to one slot, and so share a coefficient: {'; '.join(map(listed, groups))}. "
            "A larger --features makes that rarer, and `lrspark train logistic` gives each its own."
        )


def _print(lines: Iterable[str]) -> None:
    if gathered := list(lines):
        show("\n".join(gathered))
