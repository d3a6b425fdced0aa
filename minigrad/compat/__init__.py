"""Names for GPUs that PyTorch scripts touch. minigrad has only a CPU, so they do nothing."""

import sys

from minigrad.compat import accelerator, backends, cuda

__all__ = ["accelerator", "backends", "cuda"]

# This lets a script write `import minigrad.backends.cudnn as cudnn`, as it does in PyTorch.
for module in (accelerator, backends, backends.cudnn, backends.mps, cuda):
    sys.modules[module.__name__.replace(".compat", "")] = module
