"""The scale on which each term is fitted and penalised."""

from dataclasses import dataclass

import numpy as np

from lrcore.settings import Settings
from lrcore.terms.encoding import Encoding


@dataclass(frozen=True)
class Scaling:
    """For each term. Learners fit (x - centre) / scale, which leaves sparse terms sparse."""

    centre: np.ndarray
    scale: np.ndarray  # infinite for a term that never varies, which makes it 0
    mean: np.ndarray  # of x
    mean_square: np.ndarray  # of the scaled term
    rows: np.ndarray  # in which it is not zero
    is_scaled: np.ndarray
    leniency: np.ndarray  # the share of the usual penalty that falls on its coefficient

    @classmethod
    def joined(cls, parts: list["Scaling"]) -> "Scaling":
        by_field = ([vars(part)[name] for part in parts] for name in cls.__annotations__)
        return cls(*(np.concatenate([np.empty(0), *arrays]) for arrays in by_field))

    @classmethod
    def unscaled(cls, mean: np.ndarray, mean_square: np.ndarray, rows: np.ndarray) -> "Scaling":
        (centre, is_scaled), (scale, leniency) = np.zeros((2, len(mean))), np.ones((2, len(mean)))
        return cls(centre, scale, mean, mean_square, rows, is_scaled, leniency)

    def take(self, places: slice | np.ndarray) -> "Scaling":
        return Scaling(*(values[places] for values in vars(self).values()))

    def without(self, places: list[int]) -> "Scaling":
        return self.take(np.delete(np.arange(len(self.scale)), places)) if places else self

    def spreads(self) -> np.ndarray:
        """Each term's standard deviation, to about three digits."""
        scale = np.where(np.isfinite(self.scale), self.scale, 0)
        variances = np.maximum(self.mean_square - ((self.mean - self.centre) / self.scale) ** 2, 0)
        exact = np.sqrt(variances) * scale
        units = 10.0 ** np.clip(2 - np.floor(np.log10(np.where(exact > 0, exact, 1))), 0, 22)
        return np.round(exact * units) / units

    def penalty_factors(self, settings: Settings, weight: float) -> np.ndarray:
        """What each fitted coefficient is multiplied by before it is penalised."""
        if settings.scaling == "none":
            return self.leniency * np.where(np.isfinite(self.scale), 1 / self.scale, 1)
        correction = np.sqrt(weight / (weight - 1)) if settings.scaling == "sample" and weight > 1 else 1.0
        return self.leniency * np.where(self.is_scaled, correction, 1.0)

    def in_original_units(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (1 + terms, outputs), intercept first, to intercepts and slopes."""
        slopes = coefficients[1:] / self.scale[:, None] + 0.0  # adding zero turns -0.0 into 0.0
        return coefficients[0] - self.centre @ slopes, slopes


def typical_effects(encoding: Encoding, scaling: Scaling, slopes: np.ndarray) -> np.ndarray:
    """(terms other than lines, outputs): the mean effect of each on the training rows."""
    effects = [scaling.mean[span] @ slopes[span] for span in encoding.spans[len(encoding.lines) :]]
    return np.reshape(effects, (len(effects), slopes.shape[1]))
