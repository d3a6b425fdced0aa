"""Changing a tensor in place, without spoiling a graph that has used it.

inplace.py      `t[key] = value`, `+=` and `.data`
memory.py       recorded writes to part of a tensor
snapshots.py    the copies that `state_dict()` returns
"""
