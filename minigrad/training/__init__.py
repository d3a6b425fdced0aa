"""`fit`: the usual training loop. Start with `fitting.py`."""
