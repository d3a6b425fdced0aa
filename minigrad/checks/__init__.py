"""The safety net around the core. None of it is needed to understand the chain rule.

A check is told what happened (an op ran, a backward pass ended, a step begins), and keeps its own
notes. Start with `walk.py`, which decides whether a backward pass needs more than the plain engine.
"""
