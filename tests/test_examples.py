import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import minigrad
from tests.helpers import ROOT, assert_close

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
TEXT = "Größe: the quick brown fox jumps over the lazy dog.\n" * 20

# By number: the arguments, and the range in which the figure printed after each phrase must lie.
EXAMPLES = {
    0: ([], {"held out: ": (95, 100)}),
    1: ([], {"d loss / d b = tensor(": (-0.3757, -0.3755)}),
    2: ([], {"loss: ": (0, 0.003)}),
    3: ([], {"held-out accuracy: ": (0.97, 1)}),
    4: ([], {"held-out accuracy: ": (0.96, 1)}),
    5: ([FASHION], {"test accuracy: ": (0.8833, 1)}),
    6: ([], {"second derivative at 1: ": (-0.5, -0.5), "backward gives ": (0.25, 0.25)}),
    7: ([], {"largest error: ": (0, 0.01)}),
    8: (["text.txt", "--steps", "300"], {"held-out loss: ": (0, 0.1)}),
    9: ([], {"Adam ends at: ": (0.286148422742,) * 2, "SGD ends at: ": (0.290994448736,) * 2}),
    10: ([], {"v and theory: ": (0, 0.01), "bias_correction=False: ": (0.316, 0.316)}),
    11: ([], {"Adam's two paths: ": (0, 1e-8), "SGD's two paths: ": (1e50, 1e308)}),
    12: ([], {"size 1e+06: ": (0.99, 1.2), "silence of 5000: ": (3.1, 3.17)}),
    13: ([], {"rosenbrock, Adam: ": (0, 1e-6), "saddle, SGD: ": (-0.001, 0)}),
    14: (
        [FASHION, "--samples", "1024", "--epochs", "3"],
        {  # leaving the L2 term out lowers each of the first four by 0.0009 or more
            "Logistic regression, Adam: ": (0.8480, 0.8488),
            "Logistic regression, Nesterov SGD: ": (0.7180, 0.7188),
            "Logistic regression, Adagrad: ": (0.8805, 0.8813),
            "Logistic regression, Adagrad without decay: ": (0.7656, 0.7664),
            "MLP with dropout, Adam: ": (1.267, 1.277),
            "MLP with dropout, Nesterov SGD: ": (1.524, 1.534),
            "MLP with dropout, Adagrad: ": (0.87, 0.96),  # its wild first steps magnify rounding
            "MLP with dropout, RMSprop: ": (0.842, 0.863),
        },
    ),
    16: ([FASHION, "--samples", "2000", "--epochs", "2"], {"test accuracy: ": (0.68, 0.8)}),
    17: (
        [],
        {
            "RNN, share left after 60 steps: ": (0, 1e-12),
            "gates open, share left after 60 steps: ": (0.1, 1),
        },
    ),
}


def run(number, arguments, folder, python=(sys.executable,)):
    (script,) = ROOT.glob(f"examples/{number:02}_*.py")
    options = {"cwd": folder, "env": os.environ | ENVIRONMENT, "encoding": "utf-8"}
    return subprocess.run([*python, script, *arguments], capture_output=True, **options)


def test_every_example_is_run_here_and_is_in_the_index():
    assert len(list(ROOT.glob("examples/[0-9]*.py"))) == len(EXAMPLES) + 1  # 18 is run below
    index = (ROOT / "examples/README.md").read_text("utf-8")
    assert all(f"({path.name})" in index for path in ROOT.glob("examples/[0-9]*"))


@pytest.mark.slow
@pytest.mark.parametrize("number", EXAMPLES)
def test_example(number, tmp_path):
    arguments, figures = EXAMPLES[number]
    if FASHION in arguments and not FASHION.exists():
        pytest.skip("Fashion-MNIST is not installed; FASHION_MNIST may name its folder")
    (tmp_path / "text.txt").write_text(TEXT, "utf-8")
    done = run(number, arguments, tmp_path)
    assert done.returncode == 0, done.stderr
    for phrase, (low, high) in figures.items():
        assert low <= float(re.search(re.escape(phrase) + r"([-+.e\d]+)", done.stdout)[1]) <= high


@pytest.mark.slow
def test_distilgpt2_has_pytorchs_outputs_and_gradients(torch, tmp_path):
    transformers = pytest.importorskip("transformers")
    # The example's extra cannot share an environment with transformers, so it gets its own.
    uv = pytest.importorskip("uv").find_uv_bin()
    python = [uv, "run", "--isolated", "--no-project", "--with", f"{ROOT}[gpt2]", "python"]
    done = run(18, [], tmp_path, python)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "distilgpt2.html").stat().st_size < 10e6

    example = runpy.run_path(str(ROOT / "examples/18_distilgpt2.py"))
    ours = example["load"]()
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["MODEL"])
    # In float32, PyTorch's own gradients are off by up to 0.4%.
    theirs = transformers.GPT2LMHeadModel.from_pretrained(example["MODEL"]).eval().double()
    ids = tokenizer.encode("The students learned how to train a neural")
    longer = list(ids)
    for _ in range(12):
        longer.append(theirs(torch.tensor([longer])).logits[0, -1].argmax().item())
    assert done.stdout.startswith(tokenizer.decode(longer))

    scores, expected = ours(minigrad.tensor([ids])), theirs(torch.tensor([ids])).logits[:, -1]
    assert_close(scores, expected.detach().numpy(), rtol=1e-4)
    minigrad.nn.functional.cross_entropy(scores, minigrad.tensor([3127])).backward()
    torch.nn.functional.cross_entropy(expected, torch.tensor([3127])).backward()
    gradients = {name: minigrad.tensor(p.grad.numpy()) for name, p in theirs.named_parameters()}
    gradients = example["in_our_names"](gradients)
    for name, p in ours.named_parameters():
        assert (
            abs(p.grad.numpy() - (g := gradients[name].numpy())).max() < 1e-4 * abs(g).max() + 1e-7
        ), name


@pytest.mark.slow
def test_text_as_windows_saves_it(tmp_path):
    def learn(encoding, newline):
        (tmp_path / "text.txt").write_text(TEXT, encoding, newline=newline)
        return run(8, ["text.txt", "--steps", "5"], tmp_path)

    assert learn("utf-8-sig", "\r\n").stdout == learn("utf-8", "\n").stdout != ""
    for encoding in ("utf-16", "cp1252"):
        assert "saved as UTF-8" in learn(encoding, "\r\n").stderr


def test_missing_or_damaged_fashion_files(tmp_path):
    assert "apt-get install dataset-fashion-mnist" in run(5, ["."], tmp_path).stderr
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(b"\x1f\x8b\x08")
    assert "ubyte.gz is not a whole IDX file" in run(5, ["."], tmp_path).stderr


def test_the_benchmarks_hand_derived_step_agrees_with_minigrad(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/benchmarks")
    from contenders import CONTENDERS, make_problem

    ours, by_hand = (
        CONTENDERS[name](*make_problem([300, 200, 8, 3], 16))
        for name in ("minigrad", "NumPy by hand")
    )
    assert [ours() for _ in range(10)] == pytest.approx([by_hand() for _ in range(10)], rel=1e-3)


@pytest.mark.parametrize("number", range(6))
def test_the_benchmarks_lessons_train_as_in_pytorch(torch, number):
    lessons = runpy.run_path(str(ROOT / "examples/benchmarks/lessons.py"))["LESSONS"]
    build, _ = list(lessons.values())[number]
    ours, theirs = build(minigrad), build(torch)
    assert [ours() for _ in range(3)] == pytest.approx([theirs() for _ in range(3)], rel=1e-4)
