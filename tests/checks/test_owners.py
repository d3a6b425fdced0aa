"""There is one answer to "whose code is this?"."""

import functools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import minigrad as mg
from minigrad.checks.owners import Owner, our_function, owner_of, owner_of_file
from minigrad.nn import functional as F
from minigrad.training.scores import Objective
from tests.helpers import ROOT, leaf, step_with


def test_each_kind_of_owner():
    found = map(owner_of, [mg.nn.Linear, np.polynomial, json.dumps, pytest.approx, int, leaf])
    assert [owner.name for owner in found] == ["MINIGRAD", "NUMPY", *["INSTALLED"] * 3, "USER"]


def test_a_link_leads_to_the_owner_of_its_target(tmp_path):
    (tmp_path / "python").symlink_to(os.path.dirname(os.__file__), target_is_directory=True)
    assert owner_of_file[str(tmp_path / "python" / "copy.py")] is Owner.INSTALLED


def test_a_script_in_a_folder_called_packages_is_the_users(tmp_path):
    (folder := tmp_path / "my-packages").mkdir()
    (folder / "train.py").write_text(
        "import minigrad as mg\n"
        "layer = mg.nn.Linear(2, 2)\n"
        "class Net(mg.nn.Module):\n"
        "    def forward(self, x):\n"
        "        seen.append(1)\n"
        "        return self.layer(x)\n"
        "seen, net = [], Net()\n"
        "net.layer = layer\n"
        "mg.troubleshoot(net, *mg.datasets.moons(16), progress=False)\n"
        "print(len(seen))\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, folder / "train.py"]
    assert subprocess.check_output(command, env=environment, text=True) == "0\n"


def test_a_users_decorator_is_not_taken_for_what_it_wraps():
    @functools.wraps(F.mse_loss)
    def summed(output, y):
        return F.mse_loss(output, y, reduction="sum")

    assert our_function(summed) is our_function(mg.no_grad()(summed)) is None
    assert (Objective(summed).kind, Objective(F.mse_loss).kind) == ("", "numbers")


def test_saving_never_calls_a_users_update():
    shapes = []

    class Logged(mg.optim.Adam):
        @functools.wraps(mg.optim.Adam.update)
        def update(self, w, *rest):
            shapes.append(w.shape)
            return super().update(w, *rest)

    optimizer = Logged([w := leaf([1, 2])])
    step_with(optimizer, w, 1)
    optimizer.load_state_dict(optimizer.state_dict())
    assert shapes == [(2,)]
