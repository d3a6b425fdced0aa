"""The safety net around the core. None of it is needed to understand the chain rule.

A check is told what happened (an op ran, a backward pass ended, a step begins), and keeps its own
notes. `place.py` finds the user's line for a message, and `stamps.py` notices writes in place.
"""
