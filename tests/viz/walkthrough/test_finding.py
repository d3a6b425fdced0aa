"""Names, the search, and moving about."""

import json

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from tests.helpers import assert_close, classifier_loss
from tests.playground import hosts
from tests.viz.models import Transformer
from tests.viz.walkthrough.shown import data_of, rows_of


class Loop(nn.Module):
    def __init__(self):
        self.cell = nn.LSTMCell(1, 1)

    def forward(self, x):
        state = None
        for row in x:
            state = self.cell(row, state)
        return state[0]


def test_repeated_calls_are_numbered():
    shown = data_of(Loop()(mg.randn(20, 1)).sum())
    names = [f"cell ({i})" for i in range(1, 21)]
    assert [node["title"] for node in shown["nodes"] if "into" in node] == names
    assert [entry["name"] for entry in shown["outline"] if "node" in entry] == names
    row = next(x for x in rows_of(shown) if x.get("heading") == "All the parts of cell.weight_hh")
    assert [term["caption"] for term in row["terms"][:-1]] == [f"from {x}" for x in names[::-1]]


@pytest.mark.parametrize("frozen", [(), (0,), (1,), (0, 1)])
def test_attentions_values_have_their_names_whichever_are_recorded(frozen):
    given = [mg.randn(1, 2, 3, 4, requires_grad=i not in frozen) for i in range(3)]
    mask = mg.tensor([[True, True, False], [True, False, False], [False, False, False]])
    out = F.scaled_dot_product_attention(*given, mask, dropout_p=0.5)
    shown = data_of(out.sum())
    named = {node["title"]: node for level in shown["levels"] for node in level["nodes"]}
    if len(frozen) == 2:
        assert "scores" not in named
        return
    weights = F.scaled_dot_product_attention(*given[:2], mg.eye(3), mask)
    found = [row.split() for row in shown["tiles"][named["weights"]["value"]]["rows"]]
    assert_close([list(map(float, row)) for row in found], weights.reshape(6, 3), rtol=1e-3)
    assert {"scores", "scaled scores", "masked scores", "after dropout"} < named.keys()
    assert out.name is None


def test_a_users_names_change_only_the_words():
    def drawing_and_notes(name):
        x = mg.randn(3, 2, name=name)
        out = F.linear(x, mg.randn(2, 2, requires_grad=True))
        out.name = "x's part, all times"
        notes = [row.get("note") for row in rows_of(data_of(out.sum()))]
        return mg.draw(out).source.count("rank=same"), list(filter(None, notes))

    assert drawing_and_notes("target") == drawing_and_notes("x") == (0, [])


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    return page.locator("#entries .name").all_inner_texts()


@pytest.mark.slow
def test_an_exact_name_comes_first_and_a_kind_is_found(open_page):
    page = open_page(mg.walkthrough(Transformer().loss()).html)
    found = search(page, "blocks.2")
    assert found[:2] == ["blocks.2", "blocks.2.norm"] and "blocks.0.mlp.2" in found
    page.keyboard.press("Enter")
    assert page.inner_text(".node.active .name") == "2: Block"
    assert search(page, "LayerNorm") == [f"blocks.{i}.norm" for i in range(4)]


@pytest.mark.slow
def test_a_tied_weight_is_found_by_each_of_its_names(open_page):
    model = nn.Sequential()
    model.emb = nn.Embedding(3, 2)
    model.out = nn.Linear(2, 3)
    model.out.weight = model.emb.weight
    page = open_page(mg.walkthrough(model(mg.tensor([0, 1])).sum()).html)
    places = []
    for name in ("emb.weight", "out.weight"):
        assert search(page, name) == [name]
        page.keyboard.press("Enter")
        places.append(page.inner_text(".node.active .name"))
        page.keyboard.press("Home")
    assert places[0] == places[1]


@pytest.mark.slow
@pytest.mark.parametrize("layer", [Loop, lambda: nn.LSTM(1, 1)])
def test_a_click_on_a_weight_that_is_shared_over_time_shows_its_sum(open_page, layer):
    model = layer()
    loss = model(mg.randn(20, 1))[0].sum()
    page = open_page(mg.walkthrough(loss).html)
    loss.backward()
    page.locator(".node.parameter", has_text="weight_hh").click()
    total = page.locator(".row", has_text="used 20 times").filter(has_text="weight_hh")
    figure = total.locator("figure").last
    (weight,) = [p for name, p in model.named_parameters() if "weight_hh" in name]
    found = list(map(float, figure.locator(".number").all_inner_texts()))
    assert_close(found, weight.grad.flatten(), rtol=1e-3)
    assert is_within(figure.bounding_box(), page.locator("main").bounding_box())


def is_within(inner, outer):
    return outer["y"] <= inner["y"] <= outer["y"] + outer["height"] - inner["height"]


@pytest.mark.slow
def test_capital_b_and_the_page_keys(open_page):
    page = open_page(mg.walkthrough(classifier_loss(n=100)).html)
    page.set_viewport_size({"width": 700, "height": 500})
    page.keyboard.press("Shift+B")
    assert page.inner_text("#phase") == "Turn around"
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("PageDown")
    assert page.inner_text("#position") == "step 11 of 13"
    assert page.locator("main").evaluate("main => main.scrollTop") > 100
    page.keyboard.press("PageUp")
    page.keyboard.press("PageUp")
    assert page.inner_text("#position") == "step 10 of 13"
    for _ in range(40):
        page.keyboard.press("PageDown")
    assert page.inner_text("#position") == "step 13 of 13"


@pytest.mark.slow
def test_play_goes_on_if_the_browser_refuses_to_change_the_address(open_page):
    page = open_page("")
    page.clock.install()
    open_page(mg.walkthrough(classifier_loss()).html)
    page.evaluate("() => { history.replaceState = () => { throw new DOMException('Too many') } }")
    page.keyboard.press(" ")
    page.clock.run_for(60_000)
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("step 13 of 13", "Play")
    page.evaluate("delete history.replaceState")
    page.clock.run_for(2000)
    assert page.url.endswith("#step=13")


@pytest.mark.slow
def test_in_jupyterlab_a_jump_shows_its_row_and_leaves_the_notebook_still(browser, tmp_path):
    pytest.importorskip("jupyterlab")
    with hosts.in_jupyterlab(tmp_path, ["", "#\n" * 60]) as address, browser.new_page() as page:
        page.goto(address)
        page.wait_for_selector(".jp-Notebook .jp-Cell", timeout=60_000)
        html = mg.walkthrough(Transformer().loss())._repr_html_()
        output = {"output_type": "display_data", "metadata": {}, "data": {"text/html": html}}
        page.evaluate(f"""() => {{
            const cell = jupyterapp.shell.currentWidget.content.widgets[0].model;
            cell.trusted = true;
            cell.outputs.add({json.dumps(output)});
        }}""")
        frame = page.frame_locator(".jp-OutputArea iframe")
        frame.locator("#next").click()
        notebook = page.locator(".jp-WindowedPanel-outer")
        before = notebook.evaluate("x => x.scrollTop")
        for keys in (["/", *"2 query bias", "Enter"], ["ArrowRight"] * 5, ["PageDown"] * 3):
            for key in keys:
                page.keyboard.press(key)
        for key in ["/", *"words.weight", "Enter"]:
            page.keyboard.press(key)
        page.wait_for_timeout(500)
        assert notebook.evaluate("x => x.scrollTop") == before
        total = frame.locator(".row", has_text="words.weight").locator("figure").last
        assert is_within(total.bounding_box(), frame.locator("main").bounding_box())
        assert is_within(total.bounding_box(), notebook.bounding_box())
