"""Gradient clipping, and batches of sequences."""

from minigrad.checks import calls
from minigrad.nn.utils import rnn
from minigrad.nn.utils.clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]
calls.public_functions(globals(), __all__)
