"""Letting Ctrl-C stop a run between steps, and never in the middle of one."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def between_steps() -> Iterator[Callable[[], None]]:
    """Hold Ctrl-C back until the yielded function is called, or the block ends.

    A second Ctrl-C is not held back, in case a step hangs.
    """
    usual = signal.getsignal(signal.SIGINT)
    pressed_in: list[FrameType | None] = []

    def hold(_: int, frame: FrameType | None) -> None:
        stop_if_pressed()
        pressed_in.append(frame)

    def stop_if_pressed() -> None:
        if pressed_in:
            frame = pressed_in.pop()
            if callable(usual):  # A notebook's own handler must still hear of it.
                usual(signal.SIGINT, frame)
            raise KeyboardInterrupt

    # Only the main thread gets signals, and None means a handler that Python could not put back.
    can_hold = threading.current_thread() is threading.main_thread()
    can_hold &= usual not in (None, signal.SIG_IGN)
    try:
        if can_hold:
            signal.signal(signal.SIGINT, hold)
        yield stop_if_pressed
    finally:
        if can_hold:
            signal.signal(signal.SIGINT, usual)
    stop_if_pressed()
