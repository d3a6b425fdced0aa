"""Where PyTorch programs import Parameter from."""

from minigrad.tensors import Parameter

__all__ = ["Parameter"]
