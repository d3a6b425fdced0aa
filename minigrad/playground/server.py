"""The playground on the standard library's web server, for this computer only."""

import contextlib
import os
import threading
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from minigrad.playground import files
from minigrad.playground.session import Playground

LONGEST_REQUEST = 65_536  # bytes
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


class Server(ThreadingTCPServer):
    """Not an HTTPServer, which asks DNS for its own name first. That can take half a minute."""

    allow_reuse_address = os.name != "nt"  # on Windows, this would share a port that is in use
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, playground: Playground, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise OSError(
                f"cannot use port {port} ({error}). Choose another, or 0 for any."
            ) from None
        self.playground = playground
        self.site = files.site("server")
        self.server_port = self.server_address[1]
        self.address = f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _is_ours(self) -> bool:
        """Any web site can make a browser call this port, but cannot forge these two headers."""
        port = "" if self.server.server_port == 80 else f":{self.server.server_port}"
        host = self.headers["Host"]
        is_local = host in (f"127.0.0.1{port}", f"localhost{port}")
        if is_local and self.headers["Origin"] in (None, f"http://{host}"):
            return True
        self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open {self.server.address} itself")
        return False

    def do_GET(self) -> None:
        if self._is_ours():
            name = self.path.partition("?")[0].removeprefix("/") or "index.html"
            if name in self.server.site:
                self._send(self.server.site[name], _TYPES[name.rpartition(".")[2]])
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self._is_ours():
            length = self.headers["Content-Length"] or ""
            if self.path != "/answer":
                self.send_error(HTTPStatus.NOT_FOUND)
            elif not (length.isdecimal() and len(length) < 9 and int(length) <= LONGEST_REQUEST):
                self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            else:
                request = self.rfile.read(int(length)).decode(errors="replace")
                self._send(self.server.playground.answer(request), "application/json")

    def _send(self, text: str, kind: str) -> None:
        content = text.encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(content)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the tab was closed
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the terminal quiet."""


def serve(playground: Playground, port: int, opens_browser: bool, advice: str = "") -> None:
    """Serve until Ctrl-C."""
    with Server(playground, port) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"The playground is at {server.address}\nPress Ctrl-C to stop.{advice}", flush=True)
        if opens_browser:  # in a thread, because a text browser would wait for us
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.serve_forever()
