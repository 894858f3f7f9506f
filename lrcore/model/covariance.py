"""How uncertain a model's coefficients are, from which its scores get their intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

MOST_COEFFICIENTS = 1000  # whose covariance takes some 10 MB of a model file


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of the margin at `centre`, and then of the slopes. About zero, a timestamp would leave it no digits."""

    centre: np.ndarray  # for each coefficient of a line. Other terms are measured from zero
    matrix: np.ndarray  # (1 + terms, outputs, 1 + terms, outputs), less a reference class's outputs
    noise: float | None = None  # in least squares, the variance of a new row of weight 1
    freedom: float | None = None  # of Student's t, or None for the normal

    @classmethod
    def about_means(cls, means: np.ndarray, lines: int, matrix: np.ndarray, **others: Any) -> Self:
        """From the matrix of a fit to one output, whose intercept is the margin at every term's mean."""
        moved, way = matrix.copy(), np.r_[1, np.zeros(lines), -means[lines:]]
        moved[0] = moved[:, 0] = matrix @ way
        moved[0, 0] = way @ matrix @ way
        return cls(means[:lines], moved[:, None, :, None], **others)

    @property
    def size(self) -> int:
        return self.matrix.shape[0] * self.matrix.shape[1]

    def if_small(self) -> Self | None:
        return self if self.size <= MOST_COEFFICIENTS and np.isfinite(self.matrix).all() else None

    def to_json(self) -> dict[str, Any]:
        triangle = self.matrix.reshape(self.size, -1)[np.tril_indices(self.size)]
        return {
            "centre": self.centre.tolist(),
            "lower_triangle": triangle.tolist(),
            "noise": self.noise,
            "freedom": self.freedom,
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any], lines: int, terms: int, outputs: int) -> Self:
        shape = (1 + terms, max(outputs - 1, 1))
        size = shape[0] * shape[1]
        triangle = np.asarray_chkfinite(entry["lower_triangle"], float).reshape(size * (size + 1) // 2)
        matrix, lower = np.empty((size, size)), np.tril_indices(size)
        matrix[lower] = matrix.T[lower] = triangle
        noise, freedom = (
            None if entry[name] is None else float(entry[name]) for name in ("noise", "freedom")
        )
        if not all(value is None or 0 < value < np.inf for value in (noise, freedom)):
            raise ValueError("its covariance has no positive noise or degrees of freedom")
        centre = np.asarray_chkfinite(entry["centre"], float).reshape(lines)
        return cls(centre, matrix.reshape(shape * 2), noise, freedom)
