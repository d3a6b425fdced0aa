import ast
import functools
import os
import re
import subprocess
import sys

import pytest

import minigrad
from minigrad.tensors import creation, namespace
from tests.helpers import ROOT

# Each part may import only from itself and from those before it.
ORDER = [
    {"extras", "files", "trees", "compat"},
    *[{part} for part in ["core", "ops", "checks", "tensors", "autograd"]],
    {"nn", "optim", "utils", "datasets", "distributions", "linalg", "checkpoint", "testing"},
    {"viz", "training"},
    {"estimators", "plot", "troubleshooting", "web"},
    {"course", "playground"},
]
STUDENTS_FILES = set(ROOT.glob("minigrad/course/content/*/*.py"))
SOURCES = sorted(
    {*ROOT.glob("minigrad/**/*.py")} - {*ROOT.glob("minigrad/__*.py")} - STUDENTS_FILES
)


def part_of(path):
    return path.relative_to(ROOT / "minigrad").with_suffix("").parts[0]


def is_only_for_types(statement):
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"


@functools.cache
def our_imports(path):
    tree = ast.parse(path.read_text("utf-8"))
    # A check names the node's class in its annotations, which no running code needs.
    tree.body = [x for x in tree.body if not is_only_for_types(x)]
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert node in tree.body, f"{path} imports inside a function"
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                if name.startswith("minigrad"):
                    names.append(name)
    return names


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, text=True, capture_output=True, **options)


def test_imports_point_one_way():
    for path in SOURCES:
        level = next(i for i, parts in enumerate(ORDER) if part_of(path) in parts)
        allowed = {part_of(path)}.union(*ORDER[:level])
        imported = {name.split(".")[1] for name in our_imports(path) if name != "minigrad"}
        assert imported <= allowed | (set(minigrad.__all__) if level == len(ORDER) - 1 else set())
        assert level == len(ORDER) - 1 or "minigrad" not in our_imports(path), path


def test_only_the_tensors_folder_touches_a_tensors_private_fields():
    private = {name for name in dir(minigrad.ones(1)) if re.fullmatch("_[a-z_]+", name)}
    private -= {name for name in private if name.endswith("__")}
    wrappers = {"op.py", "symbols.py", "unused.py"}  # with an `_array` of their own
    for path in SOURCES:
        tree = ast.parse(path.read_text("utf-8"))
        used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        used -= {"_array", "_apply"} if path.name in wrappers else set()
        assert part_of(path) in ("core", "tensors") or not used & private, path


def test_importing_loads_only_numpy():
    code = (
        "import sys, numpy; old = set(sys.modules); import minigrad; print(*set(sys.modules) - old)"
    )
    loaded = {name.partition(".")[0] for name in python("-c", code).stdout.split()}
    assert loaded - sys.stdlib_module_names == {"minigrad"}


@pytest.mark.parametrize("has_viz", [True, False])
def test_the_demo(tmp_path, has_viz):
    if has_viz:
        pytest.importorskip("pygraphviz")
    hide = "" if has_viz else "sys.modules.update(matplotlib=None, pygraphviz=None); "
    # The same exception as in pyproject.toml, for what an old matplotlib asks of pyparsing.
    hide += "warnings.filterwarnings('ignore', '.* deprecated', module='matplotlib|pyparsing'); "
    code = f"import runpy, sys, warnings; {hide}runpy.run_module('minigrad', run_name='__main__')"
    done = python("-W", "error", "-c", code, "--out", tmp_path, env=os.environ | {"PATH": ""})
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"Adam: ([\d.]+)%.*\n SGD: [\d.]+%", done.stdout)[1]) >= 97
    pictures = {"graph.svg", "loss.png", "boundary.png"} if has_viz else set()
    assert {path.name for path in tmp_path.iterdir()} == {
        "graph.dot",
        "walkthrough.html",
        *pictures,
    }
    assert ('pip install ".[viz]"' in done.stdout) != has_viz


def test_the_demos_command_line():
    assert "--out DIR" in python("-m", "minigrad", "--help").stdout
    assert "Choose another folder" in python("-m", "minigrad", "--out", "README.md").stderr


def test_every_tensor_function_is_exported():
    assert {*creation.__all__, *namespace.__all__} <= set(minigrad.__all__)


@pytest.mark.parametrize("name", ["cuda", "accelerator", "backends.cudnn", "backends.mps"])
def test_the_names_for_gpus_can_be_imported_as_in_pytorch(name):
    done = python("-c", f"import minigrad.{name} as stub; print(stub.is_available())")
    assert done.stdout == "False\n", done.stderr
