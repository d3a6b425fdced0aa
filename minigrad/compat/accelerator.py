"""PyTorch's way to ask for any GPU."""

from minigrad.compat.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    """Return None: minigrad runs on the CPU only."""
