"""Families: how a row's margins give its prediction, and what a wrong prediction costs.

Solvers, the contest, scoring, exports and metrics know the target only through its family. A new family is
one subclass of `Family`.
"""

from lrcore.families.classes import Binomial, Classes, Multinomial
from lrcore.families.family import FAMILIES, Derivatives, Family
from lrcore.families.gaussian import Gaussian, LogGaussian
from lrcore.families.tweedie import Gamma, Poisson, Tweedie

__all__ = [
    "FAMILIES", "Binomial", "Classes", "Derivatives", "Family", "Gamma", "Gaussian", "LogGaussian",
    "Multinomial", "Poisson", "Tweedie",
]  # fmt: skip
