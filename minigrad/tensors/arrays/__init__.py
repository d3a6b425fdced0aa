"""NumPy code with gradients.

dispatch.py, spellings.py    NumPy's functions, written in terms of our ops
stand_ins.py                 what `grad` gives a function in the place of an array or a number
following.py                 how a NumPy call on those gets both its value and its graph
    shortcuts.py                 a quicker way for the commonest of those calls
"""
