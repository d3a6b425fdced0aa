"""NVIDIA's kernels, which minigrad does not use. Setting these flags changes nothing."""

from minigrad.compat.backends.mps import is_available

enabled = benchmark = False
deterministic = True

__all__ = ["benchmark", "deterministic", "enabled", "is_available"]
