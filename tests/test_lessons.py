"""A first PyTorch course, written without a look at minigrad. Each script checks its own result."""

import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize("library", ["minigrad", "torch"])
@pytest.mark.parametrize("script", sorted(ROOT.glob("tests/lessons/*.py")), ids=lambda p: p.stem)
def test_a_lesson_needs_only_its_imports_changed(script, library):
    pytest.importorskip(library)
    source = re.sub(r"(?m)^import torch$", f"import {library} as torch", script.read_text("utf-8"))
    source = re.sub(r"(?m)^(from|import) torch\b(?! as)", rf"\1 {library}", source)
    assert "assert " in source
    exec(compile(source, script, "exec"), {"__name__": "__main__"})


def test_the_cell_that_makes_torch_mean_minigrad():
    page = (ROOT / "docs/pytorch.md").read_text("utf-8")
    code = page.split("```python3\n")[1].split("```")[0]
    code += "from torch.distributions.multinomial import Multinomial\n"
    code += "import torch.nn.functional as F, torch.backends.cudnn\n"
    code += "assert F is minigrad.nn.functional and torch is minigrad"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
