"""The whole site, under a sub-path of a real nginx with its stock settings."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.course.teaching.test_teaching import RMSPROP
from tests.helpers import ROOT
from tests.playground import hosts


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    pytest.importorskip("sphinx")
    if not (shutil.which("npm") and shutil.which("nginx")):
        pytest.skip("npm or nginx is not installed")
    folder = tmp_path_factory.mktemp("www")
    (folder / "rmsprop.py").write_text(RMSPROP, "utf-8")
    command = [ROOT / "docs/build_site.py", "root/our class", "--exercise", "rmsprop.py"]
    printed = subprocess.check_output([sys.executable, *command], cwd=folder, text=True)
    assert printed.endswith("--directory 'root/our class'\n")
    return folder / "root/our class"


@pytest.fixture(scope="session")
def address(site):
    """Only the stock file's paths, its user and its list of sites are changed."""
    folder, port = site.parents[1], hosts.free_port()
    settings = Path("/etc/nginx/nginx.conf").read_text().replace("user www-data;", "")
    settings = re.sub(r"/(run|var/log/nginx)/", f"{folder}/", settings)
    server = f"server {{ listen 127.0.0.1:{port}; root {site.parent}; }}"
    (folder / "nginx.conf").write_text(
        settings.replace("include /etc/nginx/sites-enabled/*;", server)
    )
    command = ["nginx", "-c", folder / "nginx.conf", "-g", "daemon off; master_process off;"]
    with hosts.listening(command, port) as home:
        yield f"{home}our%20class/"
