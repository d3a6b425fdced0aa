"""Just enough for the lines that open most PyTorch scripts."""


def is_available() -> bool:
    """Return False: minigrad runs on the CPU only."""
    return False


def manual_seed(seed: int) -> None:
    """Seed every GPU, of which there are none. `minigrad.manual_seed` seeds the CPU."""


manual_seed_all = manual_seed


def device_count() -> int:
    """Return the number of GPUs in use, which is 0."""
    return 0
