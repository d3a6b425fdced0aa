"""`play`: show the playground in the notebook, if this is one, or else in a browser."""

import asyncio
import signal
import sys
import threading
import weakref
from typing import Any

from minigrad import nn
from minigrad.checks.place import ipython_shell
from minigrad.extras import require
from minigrad.playground import files, problems
from minigrad.playground.server import serve
from minigrad.playground.session import Playground

_IN_NOTEBOOKS = weakref.WeakSet[Playground]()


def play(
    model: nn.Module | None = None,
    x: Any = None,
    y: Any = None,
    loss: Any = None,
    *,
    port: int = 0,
    browser: bool = True,
) -> Playground:
    """Watch a copy of `model` learn `y` from `x`, or with no arguments choose both on the page.

    The data and the default loss are as for `fit`, and a quarter is held out. In a notebook
    the page shows inline. From a script it opens in a browser, on `port` or any free one, until
    Ctrl-C. Either way, the trained copy is the result's `model`:

        trained = minigrad.play(model, x, y).model
    """
    is_own = any(given is not None for given in (model, x, y, loss))
    playground = Playground(problems.users_own(model, x, y, loss) if is_own else None)
    marimo = sys.modules.get("marimo")
    if marimo and marimo.running_in_notebook():
        marimo.output.append(_widget(playground))
    elif hasattr(ipython_shell(), "kernel"):
        if threading.current_thread() is threading.main_thread():
            _hear_interrupts_between_cells()
        sys.modules["IPython"].display.display(_widget(playground))
    else:
        advice = ""
        if is_own:
            advice = " play() then returns an object whose .model is the trained copy."
        serve(playground, port, browser, advice)
    return playground


def _pause_all(*_: object) -> None:
    for playground in _IN_NOTEBOOKS:
        playground._pause()


def _hear_interrupts_between_cells() -> None:
    """Let the notebook's stop button pause the page, although an idle kernel ignores interrupts.

    The kernel restores its own handler after each cell, so wait until it is idle to set ours.
    """
    if signal.getsignal(signal.SIGINT) in (signal.SIG_IGN, _pause_all):
        signal.signal(signal.SIGINT, _pause_all)
    else:
        asyncio.get_running_loop().call_later(0.05, _hear_interrupts_between_cells)


def _widget(playground: Playground) -> Any:
    _IN_NOTEBOOKS.add(playground)
    base = require("anywidget", "play() in a notebook", extra="notebook").AnyWidget
    sources = {"_esm": files.module(), "_css": files.read("playground.css")}
    widget = type("PlaygroundWidget", (base,), sources)()

    def reply(_: Any, message: dict[str, str], buffers: Any) -> None:
        # An interrupt in the middle of a step would spoil the run, and the page would get no reply.
        is_main = threading.current_thread() is threading.main_thread()
        usual = signal.signal(signal.SIGINT, _pause_all) if is_main else None
        try:
            widget.send({"id": message["id"], "answer": playground.answer(message["request"])})
        finally:
            if is_main:
                signal.signal(signal.SIGINT, usual)

    widget.on_msg(reply)
    return widget
