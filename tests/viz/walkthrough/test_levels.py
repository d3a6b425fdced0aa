import sys

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import assert_close, leaf
from tests.viz.models import Residual, Transformer
from tests.viz.walkthrough.shown import data_of, numbers_of, rows_of

SIZES = [{"width": 1280, "height": 720}, {"width": 390, "height": 844}]


def level_of(shown, key):
    return next(level for level in shown["levels"] if level["key"] == key)


def titles(level):
    return [node["title"] for node in level["nodes"]]


def test_a_box_bears_its_name_relative_to_its_level():
    shown = data_of(Transformer().loss())
    assert {"query", "key", "value", "attention"} < {*titles(level_of(shown, "blocks.2.attention"))}
    assert {"norm", "attention", "mlp"} < {*titles(level_of(shown, "blocks.2"))}
    attention = level_of(shown, "blocks.2.attention attention")
    assert {"query", "key", "value", "scores", "mask", "weights"} < {*titles(attention)}
    assert "head 1" in str(attention["steps"])


def test_stepping_over_a_module_shows_its_values_and_its_gradients():
    model, seen = Transformer(), []
    model.blocks[1].register_forward_hook(lambda _, given, out: seen.extend([*given, out]))
    loss = model.loss()
    for t in seen:
        t.retain_grad()
    shown = data_of(loss)
    loss.backward()
    level = level_of(shown, "blocks")
    forward, back = (x["rows"] for x in level["steps"] if titles(level)[x["node"]] == "1: Block")
    for row, expected in zip([*forward, *back], [*seen, seen[1].grad, seen[0].grad]):
        assert_close(numbers_of(shown, row["terms"][0]), expected, rtol=1e-3)
    gradients = {term["caption"]: numbers_of(shown, term) for term in back[-1]["terms"]}
    assert gradients.keys() == dict(model.blocks[1].named_parameters()).keys()
    for name, p in model.blocks[1].named_parameters():
        assert_close(gradients[name], p.grad, rtol=1e-3, atol=1e-7)


def test_a_tied_weight_shows_both_parts_and_their_sum():
    model = Transformer()
    shown = data_of(loss := model.loss())
    loss.backward()
    *_, part, earlier, total = [x for x in rows_of(shown) if "words.weight" in str(x)][-1]["terms"]
    assert earlier["caption"] == "from head"
    both = numbers_of(shown, part) + numbers_of(shown, earlier)
    assert_close(both, model.words.weight.grad, atol=2e-3)
    assert_close(numbers_of(shown, total), model.words.weight.grad, rtol=1e-3)


def test_stepping_over_a_module_whose_input_has_a_hook_and_another_use():
    x = mg.randn(1, 3, 8, requires_grad=True)
    h = x * 1
    h.register_hook(lambda g: 10 * g)
    shown = data_of(loss := (h + Transformer().blocks[:2](h)).square().sum())
    loss.backward()
    step = next(s for s in shown["steps"][::-1] if "into" in shown["nodes"][s["node"]])
    part, earlier, total, hooked = (numbers_of(shown, x) for x in step["rows"][1]["terms"])
    assert_close(part + earlier, total, atol=2e-3 * np.abs(total).max())
    assert_close(10 * total, x.grad, rtol=1e-3)
    assert_close(hooked, x.grad, rtol=1e-3)


def test_a_function_is_one_box_with_the_users_tensors_as_operands():
    shown = data_of(Residual()(mg.randn(2, 2, 3, 3, name="image")).sum())
    operands = {x["title"]: [titles(shown)[i] for i in x["from"]] for x in shown["nodes"]}
    assert operands["conv"] == ["image", "conv.weight", "conv.bias"]
    assert operands["norm"] == ["conv", "norm.weight", "norm.bias"]
    assert "image" in operands["add"]


def test_the_outline_colours_vanishing_and_nan_gradients():
    model = nn.Sequential(*(nn.Linear(1, 1, bias=False) for _ in range(40)))
    for p in model.parameters():
        nn.init.constant_(p, 0.1)
    outline = {x["name"]: x for x in data_of(model(mg.ones(1)).sum())["outline"]}
    assert outline["0"]["colour"] != outline["39"]["colour"] and outline["39"]["size"] == "1"
    spoilt = data_of((model(mg.ones(1)) * np.nan).sum())["outline"][0]
    assert spoilt["size"] == "NaN" and spoilt["colour"] not in str(outline)


@pytest.mark.slow
def test_the_page_of_a_long_lstm_is_small():
    out, _ = nn.LSTM(64, 128)(mg.randn(50, 32, 64))
    assert len(mg.walkthrough(out.sum()).html.encode()) < 10e6


def place(page):
    return page.locator("#path button").all_inner_texts(), page.inner_text(".node.active .name")


def test_keys_step_over_into_and_out_in_both_passes(open_page):
    page = open_page(mg.walkthrough(Transformer().loss()).html)
    for key in ["ArrowRight", "ArrowDown", "ArrowRight", "ArrowDown", "ArrowRight"]:
        page.keyboard.press(key)
    assert place(page) == (["Transformer", "blocks", "1: Block"], "attention")
    page.keyboard.press("b")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#phase") == "Backward" and place(page)[0][-1] == "attention"
    here = place(page)
    page.reload()
    assert place(page) == here and "level=blocks.1.attention" in page.url
    page.keyboard.press("ArrowUp")
    assert place(page) == (["Transformer", "blocks", "1: Block"], "attention")
    for _ in range(2):  # past the block's last step, and on in its caller
        page.keyboard.press("ArrowRight")
    assert place(page) == (["Transformer", "blocks"], "0: Block")
    assert page.inner_text("#phase") == "Backward"


@pytest.mark.parametrize("size", SIZES)
def test_the_search_goes_to_a_parameters_gradient(open_page, size):
    model = Transformer()
    page = open_page(mg.walkthrough(loss := model.loss()).html)
    page.set_viewport_size(size)
    loss.backward()
    page.keyboard.press("/")
    page.keyboard.type("2 query bias")
    assert page.locator("#entries .name").all_inner_texts() == ["blocks.2.attention.query.bias"]
    page.keyboard.press("Enter")
    numbers = page.locator(".row").last.locator("figure").last.locator(".number")
    found = [float(text) for text in numbers.all_inner_texts()]
    assert_close(found, model.blocks[2].attention.query.bias.grad, rtol=1e-3, atol=5e-5)


def test_a_second_tap_steps_into_a_box(browser, tmp_path):
    page = browser.new_page(has_touch=True, viewport=SIZES[1])
    mg.walkthrough(Transformer().loss()).save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    for name in ["blocks", "blocks", "3: Block", "3: Block"]:
        page.locator(".node.level", has_text=name).tap()
    assert place(page)[0] == ["Transformer", "blocks", "3: Block"]
    page.tap("#out")
    assert place(page) == (["Transformer", "blocks"], "3: Block")
    page.close()


BOXES = """() => [...document.querySelectorAll(".node")].map((node) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    return [left, top, right, bottom];
})"""


def assert_apart(boxes):
    low, high = np.hsplit(np.array(boxes), 2)
    overlaps = ((low[:, None] < high) & (low < high[:, None])).all(-1)
    assert (overlaps == np.eye(len(boxes))).all()


def test_each_level_is_whole_in_view_and_no_two_boxes_overlap(open_page):
    loss = Transformer(2).loss()
    page = open_page(mg.walkthrough(loss).html)
    page.set_viewport_size(SIZES[0])
    for level in data_of(loss)["levels"]:
        page.goto(f"{page.url.partition('#')[0]}#level={level['key']}")
        page.wait_for_selector(f"#path button:last-child:text-is('{level['name']}')")
        assert_apart(boxes := np.array(page.evaluate(BOXES)))
        view = page.locator("#viewport").bounding_box()
        assert (boxes[:, :2] >= [view["x"], view["y"]]).all()
        assert (boxes[:, 2:] <= [view["x"] + view["width"], view["y"] + view["height"]]).all()


def test_a_tangled_graph_needs_no_graphviz(open_page, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    rng, values = np.random.default_rng(0), [leaf(1.0), leaf(2.0)]
    for _ in range(40):
        values.append(values[-1] * values[rng.integers(len(values))] + leaf(0.5))
    assert_apart(open_page(mg.walkthrough(values[-1]).html).evaluate(BOXES))
