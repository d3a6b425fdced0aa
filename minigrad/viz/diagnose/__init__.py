"""`diagnose`: a check of each layer's outputs and gradients. Start with `diagnosis.py`."""
