import ast
import copy
import re
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import minigrad as mg
from minigrad import core
from minigrad.core import engine
from minigrad.core.engine import Node, backpropagate
from minigrad.core.ops import add, multiply
from tests.helpers import ROOT, assert_close, leaf


def test_the_engine_needs_nothing_but_arrays_and_ops():
    def run(op, *parents):
        inputs = [parent.value for parent in parents]
        return Node(op(*inputs), op, inputs, parents)

    x, b = Node(np.array([[1.0, 2], [3, 4]])), Node(np.array([10.0, 20]))
    total = run(add, x, b)
    gradients = backpropagate(run(multiply, total, total), np.ones((2, 2)))
    assert_close(gradients[x], [[22, 44], [26, 48]])
    assert_close(gradients[b], [48, 92])


@pytest.mark.parametrize(
    "action",
    [
        mg.Tensor.backward,
        lambda loss: loss.backward(create_graph=True),
        lambda loss: (loss.register_hook(lambda g: g), loss.backward()),
        lambda loss: mg.autograd.grad(loss * 2, loss),
        lambda loss: mg.grad(mg.sin)(1.0),
        mg.explain,
        mg.walkthrough,
        mg.diagnose,
    ],
)
def test_every_backward_pass_goes_through_it(action):
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        action(leaf(2).exp())
    finally:
        sys.setprofile(None)
    assert {engine.backpropagate.__code__, engine.chain_rule.__code__} <= called


CORE = ROOT / "minigrad/core"


def test_a_copy_of_the_folder_trains_a_network_without_the_rest(tmp_path):
    shutil.copytree(CORE, tmp_path / "core")
    example = (ROOT / "examples/00_the_core_alone.py").read_text("utf-8")
    code = "import sys; sys.modules['minigrad'] = None\n" + example.replace("minigrad.core", "core")
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, text=True, capture_output=True
    )
    assert int(re.search(r"(\d+)% right", done.stdout)[1]) >= 95, done.stderr


def test_it_is_short_and_imports_only_numpy():
    lines = 0
    for path in CORE.glob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.partition(".")[0] in {"numpy", *sys.stdlib_module_names}
        code = re.sub(r'(?s)""".*?"""', "", path.read_text("utf-8")).splitlines()
        lines += sum(line.strip()[:1] not in ("", "#") for line in code)
    assert lines <= 400


EXPRESSIONS = [
    "a + b", "a - b", "a * b", "a / b", "a ** b", "2 + a - 3", "2 - a * 3", "2 / a / 3", "2 ** a",
    "-a ** 2", "a ** 0", "a.exp().log()", "(a - 1).tanh()", "(a - 1).relu()", "a @ b", "b @ b",
    "ones @ a", "ones[0] * a.sum(1)", "a @ [1, 2, 3]", "a.sum(0)", "a.mean(-1, keepdim=True) * b",
    "a.mean() * a.sum()", "cross_entropy(a * b, [2, 0])",
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_cores_gradients_match_finite_differences(expression):
    def total(a, b):
        names = {"a": a, "b": b, "ones": np.ones((2, 2)), "cross_entropy": core.cross_entropy}
        return (eval(expression, names) ** 2).sum() + (a * b).sum()

    arrays = [np.random.default_rng(0).uniform(0.5, 2, shape) for shape in [(2, 3), (3,)]]
    leaves = [core.Tensor(array, requires_grad=True) for array in arrays]
    total(*leaves).backward()
    for array, tensor in zip(arrays, leaves):
        for at in np.ndindex(array.shape):
            ends = []
            for nudge in (1e-6, -2e-6):
                array[at] += nudge
                ends.append(total(*map(core.Tensor, arrays)).item())
            array[at] += 1e-6
            assert tensor.grad[at] == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adam", {})]
)
def test_the_cores_optimizers_match_pytorch(torch, name, options):
    ours = core.Tensor([1.0, -2.0], requires_grad=True)
    theirs = torch.tensor([1.0, -2.0], dtype=torch.float64, requires_grad=True)
    for w, home in [(ours, core), (theirs, torch.optim)]:
        optimizer = getattr(home, name)([w], lr=0.01, **options)
        for _ in range(5):
            optimizer.zero_grad()
            (w**4).sum().backward()
            (w * 3).sum().backward()
            optimizer.step()
    assert_close(ours.numpy(), theirs)


def test_the_core_refuses_what_has_no_meaning():
    scores = core.Tensor(np.ones((2, 3)), requires_grad=True)
    for labels in ([0], [0, 3], [0, -1], [0, 0.5]):
        with pytest.raises(ValueError, match=r"one label for each row|whole number from 0 to 2"):
            core.cross_entropy(scores, labels)
    with pytest.raises(RuntimeError, match="single number"):
        scores.backward()
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        core.Tensor(1).backward()
    with pytest.raises(ValueError, match="Make each parameter with"):
        core.SGD([scores * 0.1])
    with pytest.raises(TypeError, match=r"tensor\.numpy\(\)"):
        np.argmax(scores)
    with pytest.raises(TypeError, match="rule for only 1"):
        core.Op("times", np.multiply, [lambda g, out, x, y: g * y])(scores, scores)


def test_a_copy_of_a_core_tensor_gets_its_own_gradient():
    w = core.Tensor(2, requires_grad=True)
    twin = copy.deepcopy(w)
    (twin * twin).backward()
    assert (w.grad, twin.grad) == (None, 4)


def test_the_core_refuses_a_copy_that_would_lose_its_graph():
    with pytest.raises(RuntimeError, match="lose its graph"):
        copy.deepcopy(core.Tensor(2, requires_grad=True) * 2)
    assert copy.deepcopy(core.Tensor(2) * 2).item() == 4


def test_a_core_graph_keeps_the_weights_that_it_was_computed_from():
    w = core.Tensor(1, requires_grad=True)
    optimizer = core.SGD([w], lr=0.1)
    loss = w * w
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.backward()
    assert w.grad == 2
    optimizer.zero_grad()
    (w * w).backward()
    assert w.grad == pytest.approx(1.6)


@pytest.mark.parametrize(("optimizer", "width"), [("Adam", 4), ("Adam", 9000), ("SGD", 4)])
def test_the_first_training_step_and_every_later_one_run_through_the_core(optimizer, width):
    code = f"""
        import sys
        import minigrad as mg

        def note(frame, *_):
            file = frame.f_code.co_filename
            if {str(CORE)!r} in file or file.endswith("careful.py"):
                called.add(frame.f_code.co_qualname)

        model = mg.nn.MLP([2, {width}, 2])
        optimizer = mg.optim.{optimizer}(model.parameters())
        for _ in range(3):
            called = set()
            sys.setprofile(note)
            (model(mg.ones(1, 2)).sum() * 2).backward()
            optimizer.step()
            optimizer.zero_grad()
            sys.setprofile(None)
            print(*called)
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    steps = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    wanted = {"Tensor.__mul__", "apply", "Tensor.backward", "backpropagate", "chain_rule"}
    wanted |= {f"{optimizer}.update"}
    assert len(steps) == 3
    assert all(wanted <= set(called.split()) and "Careful" not in called for called in steps)


def test_the_checks_keep_no_state_on_a_tensor():
    model = mg.nn.Linear(2, 1)
    optimizer = mg.optim.Adam(model.parameters())
    model(mg.ones(2)).backward()
    optimizer.step()
    for tensor in (model.weight, model.weight.grad):
        assert vars(tensor).keys() <= {"_array", "_node", "_requires_grad", "_grad"}


def test_the_docs_list_a_training_steps_functions_in_the_order_in_which_they_run():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    section = page.split("## One training step")[1].split("\n## ")[0]
    listed, called = re.findall(r"(?m)^\| \**\[`(\w+)`\]\(\.\./(\S+?)\)", section), {}

    def note(frame, *_):
        called.setdefault((frame.f_code.co_name, frame.f_code.co_filename))

    model, (x, y) = mg.nn.MLP([2, 8, 2]), mg.datasets.moons(8)
    optimizer = mg.optim.Adam(model.parameters())
    sys.setprofile(note)
    mg.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
    sys.setprofile(None)
    wanted = [(name, str(ROOT / path)) for name, path in listed]
    assert len(wanted) > 15 and [key for key in called if key in wanted] == wanted
