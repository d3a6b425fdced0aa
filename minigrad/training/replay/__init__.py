"""`fit`'s compiler, which repeats a recorded step quickly. Start with `tracing.py`."""
