import io
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import minigrad as mg
from minigrad import nn
from tests.helpers import ROOT, assert_close, leaf

EVERY_KIND = {
    "tensors": [mg.arange(6).view(2, 3).T, mg.tensor(1.5), mg.zeros(0, 2), mg.tensor([True])],
    "leaf": leaf([0.1, -2]),
    "array": np.array([[1, 2]], np.uint8),
    3: (None, True, -7, 2**70, 0.1, math.inf, "权重"),
    "a/b": mg.ones(1),
    "a": {"b": mg.zeros(1), (1, 2): {}},
    "__metadata__": mg.ones(2).expand(2, 2),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def test_everything_comes_back(path):
    mg.save(EVERY_KIND, path)
    assert repr(mg.load(path)) == repr(EVERY_KIND)


def test_a_version_1_file_still_opens():
    found = mg.load(ROOT / "tests/fixtures/version1.safetensors")
    assert repr(found["every kind"]) == repr(EVERY_KIND)
    model = nn.Linear(1, 1)
    adam = mg.optim.Adam(model.parameters())
    model.load_state_dict(found["model"])
    adam.load_state_dict(found["optimizer"])
    # It was saved after one step of 0.25 from zero, with a gradient of 1.
    model(mg.ones(1)).backward()
    adam.step()
    assert_close(model.weight, [[-0.5]], rtol=1e-6)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adamax", "Adagrad", "RMSprop"])
def test_resumed_training_is_bit_identical(path, name):
    def build(lr):
        model = nn.Sequential(
            nn.MLP([2, 100, 100]), nn.BatchNorm1d(100), nn.Dropout(), nn.Linear(100, 2)
        )
        options = {"momentum": 0.9} if name == "SGD" else {}
        optimizer = getattr(mg.optim, name)(model.parameters(), lr, **options)
        return model, optimizer, mg.optim.lr_scheduler.StepLR(optimizer, 2)

    def train(model, optimizer, schedule):
        for _ in range(3):
            mg.fit(model, *mg.datasets.moons(), optimizer=optimizer, epochs=1, progress=False)
            schedule.step()
        return [value.tolist() for value in model.state_dict().values()]

    original, resumed = build(0.01), build(0.9)
    train(*original)
    mg.save({"parts": [x.state_dict() for x in original], "random": mg.get_rng_state()}, path)
    expected = train(*original)
    saved = mg.load(path)
    for part, state in zip(resumed, saved["parts"]):
        part.load_state_dict(state)
    mg.set_rng_state(saved["random"])
    assert train(*resumed) == expected


def test_a_state_dict_goes_to_pytorch_and_back(torch, path):
    from safetensors.torch import load_file, save_file

    ours, back, theirs = (
        T.nn.Sequential(T.nn.Linear(2, 3), T.nn.BatchNorm1d(3)) for T in (mg, mg, torch)
    )
    ours(mg.randn(8, 2))
    mg.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    assert_close(ours.eval()(mg.ones(1, 2)), theirs.eval()(torch.ones(1, 2)), rtol=1e-5)
    save_file(theirs.state_dict(), path.with_name("back"))
    back.load_state_dict(mg.load(path.with_name("back")))
    assert repr(back.state_dict()) == repr(ours.state_dict())

    save_file({"w": torch.ones(1, dtype=torch.bfloat16)}, path)
    with pytest.raises(ValueError, match=r"'w' in .* is BF16"):
        mg.load(path)
    torch.save(theirs.state_dict(), path)
    with pytest.raises(ValueError, match="is a pickle"):
        mg.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def disk_full(_):
        raise OSError("disk full")

    mg.save("old", path)
    with pytest.raises(TypeError, match=r"Linear at 'net'.*state_dict"):
        mg.save({"net": nn.Linear(1, 1)}, path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="disk full"):
        mg.save("new", path)
    assert mg.load(path) == "old" and list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path):
    mg.save("old", path)
    code = (
        "import os, sys, minigrad; os.fsync = lambda _: os._exit(9); minigrad.save(1, sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path], cwd=ROOT).returncode == 9
    assert mg.load(path) == "old"


def test_a_file_cut_anywhere_is_refused(path):
    mg.save({"w": mg.ones(3)}, path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"saved\.safetensors is cut short"):
            mg.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({"w": 1}), "is a pickle"),
        (safetensors.numpy.save({}, {"minigrad.version": "2"}), "has format version 2.*Upgrade"),
        (
            safetensors.numpy.save({}, {"minigrad.version": "1", "minigrad.structure": "[]"}),
            ".*damaged",
        ),
    ],
    ids=["pickle", "newer", "malformed"],
)
def test_a_file_of_another_kind(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"saved\.safetensors {message}"):
        mg.load(path)


def test_a_masked_array_is_refused_rather_than_saved_without_its_mask(tmp_path):
    with pytest.raises(TypeError, match="MaskedArray at 'x'"):
        mg.save({"x": np.ma.masked_equal([1, 2], 2)}, tmp_path / "x.safetensors")


def test_no_flipped_bit_changes_what_is_loaded(path):
    saved = {"w": mg.tensor([1.0, -2]), "n": mg.arange(2), "lr": 0.001}
    mg.save(saved, path)
    whole, refused = path.read_bytes(), 0
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert repr(mg.load(path)) == repr(saved), bit
        except ValueError as error:
            refused += path.name in str(error)
    assert refused > 7.5 * len(whole)  # the rest are in the checksum's own name, or in padding


def test_an_open_file_serves_as_a_path_does(tmp_path):
    with open(tmp_path / "run", "wb") as file:
        mg.save({"w": mg.ones(2), "epoch": 3}, file)
    whole = (tmp_path / "run").read_bytes()
    for saved in (mg.load(tmp_path / "run"), mg.load(io.BytesIO(whole))):
        assert (saved["w"].tolist(), saved["epoch"]) == ([1, 1], 3)
    with pytest.raises(ValueError, match="This file is cut short"):
        mg.load(io.BytesIO(whole[:-1]))
    with open(tmp_path / "run") as file, pytest.raises(TypeError, match="'rb' to load"):
        mg.load(file)


def test_tied_weights_go_to_pytorch_and_back(torch, tmp_path):
    from safetensors.torch import load_file, save_model

    def tied(T):
        model = T.nn.Sequential(T.nn.Embedding(5, 3), T.nn.Linear(3, 5))
        model[1].weight = model[0].weight
        return model

    first, twin, second = tied(mg), tied(torch), tied(mg)
    mg.save(first.state_dict(), tmp_path / "out")
    twin.load_state_dict(load_file(tmp_path / "out"))
    save_model(twin, tmp_path / "back")
    assert len(saved := mg.load(tmp_path / "back")) == 2
    assert second.load_state_dict(saved) == ([], [])
    assert repr(second.state_dict()) == repr(first.state_dict())
