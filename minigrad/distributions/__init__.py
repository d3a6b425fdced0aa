"""Probability distributions: to draw from, and to score outcomes with gradients."""

from minigrad.checks import calls
from minigrad.distributions.categorical import Categorical
from minigrad.distributions.multinomial import Multinomial
from minigrad.distributions.normal import Normal

__all__ = ["Categorical", "Multinomial", "Normal"]
calls.public_functions(globals(), __all__)
