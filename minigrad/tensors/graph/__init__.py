"""The graph that tensors leave behind, and the way back through it.

node.py, boxes.py     a node's notes: its line, and the call that it belongs to
grad_mode.py          whether ops are being recorded
backward.py           `backward()`, which calls the core's
walk.py, careful.py   the usual pass, and the one for hooks, writes, inf and NaN
grads.py              adding to each `.grad`
lifetime.py           when a graph lets go of its values
tape.py               the record of a step that `fit` and `minimize` replay
bare.py               a copy of a core Tensor's graph, for the views
"""
