import os
import re
import shutil
import subprocess
import sys
from math import inf
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.viz.draw import folding, labels, rendering
from tests.helpers import AWKWARD_NAMES, ROOT, classifier_loss, leaf
from tests.viz.models import Residual, Transformer

SVG = "{http://www.w3.org/2000/svg}"


def picture(drawing):
    if not shutil.which("dot"):
        pytest.importorskip("pygraphviz")
    return ElementTree.fromstring(drawing._repr_mimebundle_()["image/svg+xml"])


def texts(element):
    return [text.text.replace("\xa0", " ").strip() for text in element.iter(f"{SVG}text")]


def groups(drawing, kind):
    return [g for g in picture(drawing).iter(f"{SVG}g") if g.get("class") == kind]


def boxes(drawing):
    """Return the lines of each box, by its title."""
    return {lines[0]: lines[1:] for lines in map(texts, groups(drawing, "node"))}


def test_values_and_then_gradients():
    a, b = leaf(2, name="a"), leaf([1, -3], name="b")
    total = (a * b).sum() / 4
    total.name = "total"
    assert boxes(mg.draw(total))["multiply"] == ["(2,)", "value", "[2, -6]"]
    total.backward()
    assert boxes(mg.draw(total)) == {
        "a": ["value", "2", "grad", "-0.5"],
        "b": ["(2,)", "value", "[1, -3]", "grad", "[0.5, 0.5]"],
        "multiply": ["(2,)", "value", "[2, -6]", "grad", "[0.25, 0.25]"],
        "sum": ["value", "-4", "grad", "0.25"],
        "total": ["divide by 4", "value", "-1", "grad", "1"],
    }
    assert len(groups(mg.draw(total), "edge")) == 4


def test_an_mlp_fits_a_laptop_screen_and_folds():
    loss = classifier_loss()
    loss.backward()
    drawing = mg.draw(loss)
    assert isinstance(drawing, graphviz.Digraph)
    width, height = (float(picture(drawing).get(side)[:-2]) * 4 / 3 for side in ("width", "height"))
    assert width < 1366 and height < 650
    assert {"input", "0.weight", "4.bias", "ReLU", "target"} < boxes(drawing).keys()
    assert len(groups(drawing, "cluster")) == 6
    assert boxes(mg.draw(loss, depth=1))["2: Linear"][0] == "(32, 16) · 272 weights"
    assert boxes(mg.draw(loss, depth=0)).keys() == {"input", "MLP", "target", "cross-entropy"}


def test_the_same_graph_gives_the_same_source():
    def source():
        mg.manual_seed(1)
        loss = classifier_loss()
        loss.backward()
        return mg.draw(loss).source

    assert source() == source()


def test_colour_follows_the_gradients_size():
    w = leaf(1)
    loss = (w * 1e-8).exp()
    loss.backward()
    fills = re.findall(r'fillcolor="(#\w+)"', mg.draw(loss).source)
    assert fills == ["#" + bytes(labels.COLOUR_BY_EXPONENT[e]).hex() for e in (-8, 0, 0)]


@pytest.mark.parametrize(
    ("f", "marked"),
    [
        (lambda w: (w - 1).log(), {"log": "first NaN"}),
        (lambda w: w.sqrt(), {"sqrt": "first inf gradient"}),
        (lambda w: w * np.array([1, inf]), {"input": "first inf"}),
        (lambda w: w.masked_fill(w > 0, -inf).softmax(0), {}),
    ],
)
def test_the_first_inf_or_nan_is_marked(f, marked):
    loss = (f(leaf([0, 1])) * 2).sum()
    loss.backward()
    found = boxes(mg.draw(loss)).items()
    assert {title: lines[-1] for title, lines in found if "first" in lines[-1]} == marked


def test_after_a_step_the_weights_are_marked_and_the_gradients_stay():
    w = leaf(3, name="w")
    optimizer, loss = mg.optim.SGD([w]), w * w
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    assert boxes(mg.draw(loss))["w"] == ["overwritten later", "grad", "6"]


def test_a_recorded_gradient_can_be_drawn():
    x = leaf(0, name="x")
    (slope,) = mg.autograd.grad(x.sin(), x, create_graph=True)
    assert boxes(mg.draw(slope))["cos"] == ["value", "1"]


def long_loop():
    w, h = leaf(0.9, name="w"), 1.0
    for _ in range(1000):
        h = (h * w + 0.1).tanh()
    return h


def dense():
    values = [leaf([1])]
    for _ in range(60):
        values.append(mg.cat(values).mean(0, keepdim=True))
    return values[-1]


@pytest.mark.parametrize(
    ("make", "note"),
    [
        (long_loop, "middle is left out"),
        (dense, "middle is left out"),
        (lambda: mg.stack([leaf(i) for i in range(500)]), "middle is left out"),
        (lambda: classifier_loss(nn.MLP([2] * 40)), "folded to depth=1"),
    ],
)
def test_a_large_graph_is_cut_down_and_says_so(make, note):
    drawing = mg.draw(make())
    assert any(note in line for line in texts(picture(drawing)))
    assert len(re.findall(r"\tn\d+ \[label", drawing.source)) <= folding.MAX_BOXES
    assert len(re.findall(r"\tn\d+ -> n\d+ ", drawing.source)) <= folding.MAX_EDGES


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_show_verbatim(name, capfd):
    model = nn.Sequential({name: nn.Linear(1, 1)})
    drawing = mg.draw(model(leaf([1], name=name)))
    assert {name, f"{name}.weight", f"{name}: Linear"} < set(texts(picture(drawing)))
    assert "Error" not in capfd.readouterr().err


def test_control_characters_and_long_names():
    found = boxes(mg.draw(leaf(1, name="a\x00\n\ud800") * leaf(1, name="z" * 10**6)))
    assert {"a\\x00\\n\\ud800", "…" + "z" * 59} < found.keys()


@pytest.mark.parametrize(
    ("name", "start"),
    [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")],
)
@pytest.mark.parametrize("with_dot", [False, True])
def test_saving(tmp_path, monkeypatch, name, start, with_dot):
    if not with_dot:
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", "")
    elif shutil.which("dot"):
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    else:
        pytest.skip("Graphviz's dot program is not installed")
    mg.draw(classifier_loss()).save(tmp_path / name)
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start]


@pytest.mark.parametrize("name", ["g.dot", "g.gv", "g.GV"])
def test_saving_the_source_needs_no_graphviz(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing = mg.draw(leaf(1, name="größe") * 2)
    drawing.save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == drawing.source.encode()


def test_pygraphviz_draws_in_silence(tmp_path):
    pytest.importorskip("pygraphviz")
    code = "import minigrad as mg; mg.draw(mg.tensor(1.0, requires_grad=True) * 2).save('g.svg')"
    environment = os.environ | {"PATH": "", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(  # Fontconfig warns only once in a process
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="stderr is filtered only on Linux")
def test_only_warnings_of_newer_font_settings_are_hidden(monkeypatch, capfd):
    pygraphviz = pytest.importorskip("pygraphviz")
    hidden = 'Fontconfig warning: "/etc/fonts/a.conf", line 6: unknown element "reset-dirs"\n'
    shown = (
        'Fontconfig error: "/etc/fonts/a.conf", line 1: syntax error\n'
        'Fontconfig warning: "/home/me/fonts.conf", line 2: unknown element "typo"\n'
        "Error: not well-formed (invalid token) in line 1\n"
    )

    def draw(*args, **options):
        os.write(2, (hidden + shown + hidden).encode())
        raise OSError("no layout")

    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(pygraphviz.AGraph, "draw", draw)
    with pytest.raises(OSError, match="no layout"):
        rendering.render("digraph {}", "svg")
    os.write(2, b"afterwards\n")
    assert capfd.readouterr().err == shown + "afterwards\n"


def test_saving_what_cannot_be_saved(tmp_path, monkeypatch):
    drawing = mg.draw(leaf(1) * 2)
    with pytest.raises(ValueError, match=r"End it in \.svg"):
        drawing.save(tmp_path / "g.jpeg")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[viz\]"\n.*install Graphviz'):
        drawing.save(tmp_path / "g.svg")
    assert not list(tmp_path.iterdir())


def test_an_arrow_says_when_it_stands_for_two_uses():
    w = leaf(2)
    assert "2 uses" in mg.draw(w * w).source and "uses" not in mg.draw(w * 2).source


def test_a_convolution_and_a_pooling_are_one_box_each():
    model = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.MaxPool2d(2))
    found = groups(mg.draw(model(mg.rand(1, 1, 4, 4)).sum()), "node")
    titles = sorted(texts(box)[0] for box in found)
    assert titles == ["0.bias", "0.weight", "convolution", "input", "max pooling", "sum"]


def test_several_outputs_share_one_drawing_with_the_latest_gradients():
    shared = leaf(2, name="w") * 3
    first, second = shared * 7, shared * 11
    first.backward(retain_graph=True)
    second.backward()
    source = mg.draw((second, first)).source
    assert [source.count(f"multiply by {n}<") for n in (3, 7, 11)] == [1, 1, 1]
    assert ">33<" in source and ">21<" not in source
    with pytest.raises(TypeError, match="takes a tensor"):
        mg.draw([])


def arrows(drawing):
    """List each arrow as the titles of the two boxes that it joins, in either order."""
    titles = {g.find(f"{SVG}title").text: texts(g)[0] for g in groups(drawing, "node")}
    ends = (g.find(f"{SVG}title").text.split("->") for g in groups(drawing, "edge"))
    return [{titles[end] for end in pair} for pair in ends]


def test_a_deep_model_fits_a_slide_unscaled_with_like_blocks_drawn_once():
    (loss := Transformer(12).loss()).backward()
    drawing = mg.draw(loss)
    drawing.attr(size="1000")
    assert max(int(picture(drawing).get(side)[:-2]) for side in ("width", "height")) <= 1500
    (lines,) = [[title, *rest] for title, rest in boxes(drawing).items() if "Block" in title]
    assert "12" in lines[0] and "ids" in boxes(drawing)


def test_inside_draws_one_module_with_names_relative_to_it():
    loss = Transformer().loss()
    found = boxes(mg.draw(loss, inside="blocks.0.attention"))
    assert {"query.weight", "key.weight", "value.weight", "attention"} < found.keys()
    assert "mlp" not in str(found)
    with pytest.raises(ValueError, match=r"blocks\.0\.attention"):
        mg.draw(loss, inside="blocks.0.atention")


def test_a_skip_connection_and_a_convolution_start_from_the_same_image():
    drawing = mg.draw(Residual().eval()(mg.randn(1, 2, 3, 3, name="image")))
    assert {"image", "convolution"} in arrows(drawing) and {"image", "add"} in arrows(drawing)
    assert {"norm.running_mean", "norm.running_var"} < boxes(drawing).keys()
    assert "input" not in boxes(drawing)


def test_a_shared_module_is_named_for_the_place_of_its_call():
    shared = nn.Tanh()
    model = nn.Sequential(nn.Linear(1, 1), shared, nn.Linear(1, 1), shared)
    assert {"1: Tanh", "3: Tanh"} < set(texts(picture(mg.draw(model(mg.ones(1))))))


def test_a_dicts_keys_name_the_outputs():
    w = leaf(2)
    assert {"twice", "square"} < boxes(mg.draw({"twice": w * 2, "square": w * w})).keys()


def test_folding_keeps_the_names_of_outputs_and_a_frozen_layer_keeps_its_own():
    model = nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.ReLU(), nn.Linear(2, 1))
    out = model(mg.ones(2))
    found = texts(picture(mg.draw({"loss": out.sum(), "scores": out}, depth=1)))
    assert {"→ scores", "from 0: Linear (no grad)"} < set(found)


def test_padding_and_ignored_targets_add_no_arrows():
    class Model(nn.Module):
        def __init__(self, padding):
            self.words, self.ignored = nn.Embedding(4, 3, padding), -100 if padding is None else 0

        def forward(self, x):
            return nn.functional.cross_entropy(
                self.words(x[:, 0]), x[:, 1], ignore_index=self.ignored
            )

    x = mg.tensor([[1, 2], [0, 0]])
    plain, padded = (sorted(map(sorted, arrows(mg.draw(Model(p)(x), depth=1)))) for p in (None, 0))
    assert plain == padded


@pytest.mark.parametrize(("names", "shown"), [("QKVa", "QKVa"), ("uvQKVa", "…QKVa")])
def test_a_folded_box_lists_its_named_values_or_marks_that_there_are_more(names, shown):
    class Naming(nn.Module):
        def forward(self, x):
            for name in names:
                x = x * 2
                x.name = name
            return x

    output = nn.Sequential(Naming())(mg.ones(2, requires_grad=True))
    assert re.findall("→ (.)<", mg.draw(output, depth=1).source) == list(shown)
