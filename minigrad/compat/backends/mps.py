"""Apple's GPUs, which minigrad does not use."""


def is_available() -> bool:
    """Return False: minigrad runs on the CPU only."""
    return False


is_built = is_available
