"""The README and the example notebook, in a real kernel. CI also runs it as Colab would."""

import re
import shutil

import pytest

from docs.blocks import blocks
from tests.helpers import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Return a function that runs a notebook's file, or some cells, and lists their outputs."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND")

    def outputs(source):
        if isinstance(source, list):
            notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, source)))
        else:
            notebook = nbformat.read(shutil.copy(source, tmp_path), 4)
        nbclient.execute(notebook, cwd=tmp_path)
        return [cell.get("outputs", []) for cell in notebook.cells]

    return outputs


def test_the_example_shows_everything_inline(run):
    outputs = [output for cell in run(ROOT / "examples/15_notebook.ipynb") for output in cell]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert [kinds.count(kind) for kind in ("image/svg+xml", "text/html", "image/png")] == [2, 4, 2]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert sorted(page.split()[0] for page in pages if page) == ["<iframe"] * 2 + ["<img"] * 2
    assert "application/vnd.jupyter.widget-view+json" in kinds


def test_the_readme_runs_and_an_error_names_its_cell(run):
    loop, promised = map("".join, zip(*blocks(ROOT / "README.md")))
    views = re.findall(r"(?m)^\| `(.*minigrad\..*?)` \|", (ROOT / "README.md").read_text("utf-8"))
    spoilt = "w = minigrad.zeros(1, requires_grad=True)\nw.sqrt().backward()"
    step = "try: optim.SGD([w]).step()\nexcept FloatingPointError as error: print(error)"
    fresh = "loss = nn.functional.cross_entropy(model(x), y)"
    first, *_, last = run([loop, spoilt, fresh, *views, step])
    assert len(views) == 4 and "".join(output.text for output in first) == promised
    assert "sqrt at In[2]:2" in last[0].text
