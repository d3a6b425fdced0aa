"""Starting each of the playground's hosts."""

import contextlib
import functools
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import time

from minigrad.playground.server import Server
from minigrad.playground.session import Playground
from tests.helpers import ROOT


@contextlib.contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def served(problem=None, port=0):
    return running(Server(Playground(problem), port))


@contextlib.contextmanager
def on_the_server(folder):
    with served() as server:
        yield server.address


@contextlib.contextmanager
def in_pyodide(folder):
    subprocess.run(
        [sys.executable, "-m", "minigrad", "play", "--export", folder / "site"],
        cwd=ROOT,
        check=True,
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}/site/"


@contextlib.contextmanager
def in_jupyterlab(folder, sources=("import minigrad\nminigrad.play()",)):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}}
    notebook["cells"] = [cell | {"source": source} for source in sources]
    (folder / "play.ipynb").write_text(json.dumps(notebook))
    homes = {f"JUPYTER_{name}_DIR": str(folder / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    command = [
        sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1",
        "--port=0", "--expose-app-in-browser", "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]  # fmt: skip
    environment = os.environ | homes | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, cwd=folder, env=environment) as lab:
        try:
            while not (found := [p.read_text() for p in folder.glob("RUNTIME/jpserver-*.json")]):
                assert lab.poll() is None
                time.sleep(0.2)
            server = json.loads(found[0])
            yield f"{server['url']}doc/tree/play.ipynb?token={server['token']}"
        finally:
            lab.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def listening(command, port, **options):
    """Run a server's command, and yield its address once it takes connections."""
    with subprocess.Popen(command, **options) as server:
        try:
            while True:
                assert server.poll() is None
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()


MARIMO_NOTEBOOK = """import marimo

app = marimo.App()


@app.cell
def _():
    import marimo, minigrad
    minigrad.play()
    marimo.output.append("play has returned")
"""


def in_marimo(folder):
    (folder / "play.py").write_text(MARIMO_NOTEBOOK)
    port, environment = free_port(), os.environ | {"PYTHONPATH": str(ROOT), "HOME": str(folder)}
    command = [sys.executable, "-m", "marimo", "run", "--headless", f"--port={port}", "play.py"]
    return listening(command, port, cwd=folder, env=environment)
