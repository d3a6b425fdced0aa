import http.client
import re
import signal
import socket
import subprocess
import sys

import pytest

from minigrad.playground.server import Server
from minigrad.playground.session import Playground
from tests.helpers import ROOT
from tests.playground.hosts import served


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/", {}, 200),
        ("GET", "/playground.js?x", {"Host": "localhost:PORT"}, 200),
        ("POST", "/answer", {"Origin": "http://127.0.0.1:PORT"}, 200),
        ("GET", "/", {"Host": "example.test:PORT"}, 403),
        ("POST", "/answer", {"Origin": "http://example.test"}, 403),
        ("POST", "/answer", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/answer", {"Origin": "null"}, 403),
        ("GET", "/../session.py", {}, 404),
        ("GET", "/pyproject.toml", {}, 404),
        ("POST", "/answer", {"Content-Length": "9999999"}, 413),
    ],
)
def test_it_serves_only_its_own_files_to_its_own_page(method, path, headers, status):
    with served() as server:
        assert server.server_address[0] == "127.0.0.1"
        connection = http.client.HTTPConnection(*server.server_address)
        headers = {k: v.replace("PORT", str(server.server_port)) for k, v in headers.items()}
        connection.request(method, path, None, headers)
        assert connection.getresponse().status == status
        connection.close()


def test_it_starts_without_dns_and_takes_a_burst_of_connections(monkeypatch):
    monkeypatch.setattr(socket, "gethostbyaddr", pytest.fail)
    with Server(Playground(), 0) as server:  # it accepts none of them, so all have to queue
        burst = [socket.create_connection(server.server_address, timeout=2) for _ in range(60)]
        assert all(connection.getpeername() == server.server_address for connection in burst)
        for connection in burst:
            connection.close()


def play(*arguments):
    command = [sys.executable, "-m", "minigrad", "play", "--no-browser", *arguments]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGINT to send")
def test_the_command_prints_its_address_and_stops_on_ctrl_c():
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child inherits "ignore"
    first = play()
    signal.signal(signal.SIGINT, usual)
    port = re.search(r"http://127\.0\.0\.1:(\d+)/", first.stdout.readline())[1]
    assert f"cannot use port {port}" in play("--port", port).communicate()[1]
    first.send_signal(signal.SIGINT)
    assert (first.communicate(timeout=10)[1], first.returncode) == ("", 0)


def test_export_overwrites_nothing():
    assert "Give a new or empty folder" in play("--export", "docs").communicate()[1]
