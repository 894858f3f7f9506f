"""One more pass for a least-squares fit whose sums of products have lost too many digits."""

from dataclasses import replace
from functools import partial

import numpy as np

from lrcore.dataset import Data, Rows
from lrcore.profile.stage import Stager
from lrcore.solvers.comoments import Comoments
from lrcore.solvers.least_squares import LeastSquares
from lrcore.terms.design import Design
from lrcore.terms.designer import Designer
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling


def _residual_products(stager: Stager, designer: Designer, mixes: np.ndarray, rows: Rows) -> Comoments | None:
    """The first mix is the fit, and the others stand in for the dense terms."""
    staged, _ = stager(rows)
    if staged is None:
        return None
    design = designer(staged)
    fitted, *_ = mixed = design.margins(mixes)
    target = staged.target if staged.offsets is None else staged.target - staged.offsets
    return Comoments.of_design(
        target - fitted,
        Design(mixed[1:], design.shift * 0, np.ones(len(mixed) - 1), design.sparse),
        staged.weights,
    )


def refine(fit: LeastSquares, data: Data, stager: Stager, encoding: Encoding, scaling: Scaling) -> None:
    dense = len(encoding.fill)
    basis, centre = fit.whitening(dense), fit.means[0] * fit.has_intercept
    mixes = np.column_stack([fit.slopes[0], basis[:, :dense]])
    starts = -centre[dense:] @ mixes[dense:]
    starts[0] += fit.target_mean[0] * fit.has_intercept
    centred = replace(scaling, centre=centre, scale=np.ones(len(centre)))
    designer = Designer(stager.roles.dense, encoding, centred)
    products = partial(_residual_products, stager, designer, np.vstack([starts, mixes]))
    statistics = stager.roles.rows(data).fold(products)
    assert statistics is not None
    fit.refine(basis, statistics)
