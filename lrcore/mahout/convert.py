"""A Mahout model as an ordinary one."""

import numpy as np
import pyarrow as pa

from lrcore import limits
from lrcore.columns.column import Column
from lrcore.columns.labels import Label, label_text, typed_classes
from lrcore.dataset import UNTYPED
from lrcore.families import Binomial
from lrcore.mahout.model import MahoutModel
from lrcore.model.fit import Fit
from lrcore.model.model import LOGISTIC, Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.hashed import HashedText, HashedWord
from lrcore.terms.hashing import intercept_slot, numeric_slot
from lrcore.terms.numbers import Line


def to_model(source: MahoutModel) -> Model:
    """Mahout's class 1 stays the positive one. A missing number adds nothing, since no mean is known."""
    recipe, used = source.recipe, np.flatnonzero(source.beta)
    numeric = recipe.predictors("numeric")
    encoding = Encoding(
        tuple(Line(Column(name), fill=np.zeros(1)) for name in numeric),
        tuple(
            term(Column(name, term.kind), recipe.size, used)
            for kind, term in (("word", HashedWord), ("text", HashedText))
            for name in recipe.predictors(kind)
        ),
    )
    remedy = "Train a new model with `lrspark train logistic`."
    limits.refuse_above(limits.COEFFICIENTS, encoding.width, "hashed terms", remedy)
    own = np.array([numeric_slot(name, recipe.size) for name in numeric], np.intp)
    return Model(
        kind=LOGISTIC,
        target=recipe.target,
        encoding=encoding,
        intercepts=np.array([source.beta[intercept_slot(recipe.size)] if recipe.has_intercept else 0.0]),
        slopes=source.beta[np.concatenate([own, np.tile(used, len(encoding.others))]), None],
        family=Binomial(_classes(source.labels)),
        fit=Fit(imported_from="Mahout"),
    )


def _classes(labels: tuple[str, ...]) -> tuple[Label, ...]:
    """The classes that training on the same file would give, unless they are two spellings of one."""
    texts = list(map(label_text, labels))
    if texts[0] == texts[1]:
        return labels
    return typed_classes(texts, pa.field("", pa.string(), metadata={UNTYPED: b"."}))
