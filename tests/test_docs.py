import contextlib
import doctest
import importlib
import inspect
import io
import pkgutil
import re
import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pytest

import minigrad
from docs.blocks import PAGES, ROOT, blocks, links, pictures, quotes


def page_id(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=page_id)
def test_each_block_runs_and_prints_what_the_page_says(page):
    names = {"__name__": "__main__"}
    for code, promised in blocks(page):
        if "import torch" in code:
            pytest.importorskip("torch")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), names)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(promised, printed.getvalue(), flags), (
            printed.getvalue()
        )


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_each_link_leads_to_what_it_names(page):
    for text, target in links(page):
        file, _, heading = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), target
        if heading:
            assert re.search(rf"(?im)^#+ {heading.replace('-', ' ')}$", path.read_text("utf-8"))
        if path.suffix == ".py" and (name := re.fullmatch(r"`(\w+)`", text)):
            assert re.search(rf"(def|class) {name[1]}\b", path.read_text("utf-8")), text


@pytest.mark.parametrize("page", list(filter(quotes, PAGES)), ids=page_id)
def test_each_quote_equals_the_source(page):
    for file, text in quotes(page):
        source = (ROOT / file).read_text("utf-8") + "\n"
        for definition in text.strip().split("\n\n\n"):
            spellings = definition, textwrap.indent(definition, "    ")
            assert any(f"\n{spelling}\n\n" in source for spelling in spellings), definition


def test_the_readmes_size_claim():
    claimed = re.search(r"a package of about ([\d,]+)", (ROOT / "README.md").read_text("utf-8"))
    lines = sum(len(path.read_text("utf-8").splitlines()) for path in ROOT.glob("minigrad/**/*.py"))
    assert lines == pytest.approx(int(claimed[1].replace(",", "")), rel=0.06)


def test_no_picture_is_left_over():
    used = {picture for page in PAGES for picture in pictures(page)}
    assert {path.name for path in ROOT.glob("docs/pictures/*")} == used


def test_the_examples_in_docstrings():
    modules = pkgutil.walk_packages(minigrad.__path__, "minigrad.")
    names = {"minigrad": minigrad, "np": np}
    results = [doctest.testmod(importlib.import_module(m.name), extraglobs=names) for m in modules]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 40


@pytest.mark.parametrize(
    "owner",
    ["", ".Tensor", ".autograd", ".nn", ".nn.Module", ".nn.functional", ".nn.init", ".nn.utils",
     ".optim", ".optim.Optimizer", ".optim.lr_scheduler", ".utils.data", ".datasets", ".plot",
     ".distributions", ".linalg"],
)  # fmt: skip
def test_each_public_name_has_a_docstring_and_is_in_the_reference(owner):
    home, reference = eval(f"minigrad{owner}"), (ROOT / "docs/api.md").read_text("utf-8")
    own = [
        name
        for name, value in vars(home).items()
        if name[0] != "_"
        if inspect.isclass(home) or getattr(value, "__module__", "") == home.__name__
    ]
    for name in getattr(home, "__all__", own):
        assert inspect.getdoc(getattr(home, name)), name
        assert re.search(rf"[`.]{name}[`.(]", reference), name
