"""The compiler of `fit` and `minimize`, which repeats a recorded step quickly.

replayer.py     decides when to record a step, and when to replay it
proof.py        shows that the step's code does nothing that the tape does not show
recording.py    reads the tape, and finds what varies from step to step
tracing.py      writes that down as NumPy source, with its gradients
step.py         adds the optimizer's update, and runs the result
joining.py      lays the weights end to end
"""
