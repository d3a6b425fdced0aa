"""Just enough for the lines that open many PyTorch scripts. There is only a CPU."""

from minigrad.compat.backends import cudnn, mps

__all__ = ["cudnn", "mps"]
