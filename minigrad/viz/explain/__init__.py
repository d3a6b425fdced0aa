"""`explain`: the derivative as NumPy source. Start with `explanation.py`."""
