import json

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import AWKWARD_NAMES, assert_close, classifier_loss, leaf
from tests.playground import hosts


def test_stepping_to_the_end_shows_the_real_gradients(open_page):
    x = leaf([[1, 2], [3, -4], [0.5, 1]], name="x")
    w, b = leaf([[0.1, -0.2], [0.3, 0.2]], name="w"), leaf([0.5, -1], name="b")
    loss = (x @ w + b).tanh().mean() + (w * w).sum()  # shown on the page
    page = open_page(mg.walkthrough(loss).html)
    loss.backward()

    last_shown, captions, steps = {}, set(), 1
    while page.is_enabled("#next"):
        page.keyboard.press("ArrowRight")
        steps += 1
        assert page.inner_text("#code").endswith("# shown on the page")
        assert page.locator(".node.active").count() == 1
        if page.inner_text("#phase") == "Backward":
            assert page.locator("#edges .active").count() >= 1
            captions.update(page.locator("figcaption").all_inner_texts())
            for row in page.locator(".row").all():
                cells = row.locator("figure").last.locator(".number").all_inner_texts()
                last_shown[row.locator("strong").inner_text()] = list(map(float, cells))
    assert steps == 7 + 1 + 7
    for t in (x, w, b):
        assert_close(last_shown[f"to {t.name}"], t.grad.flatten(), rtol=1e-3)
    assert {"local derivative", "running sum", "summed over broadcast axis 0"} < captions


def test_buttons_play_and_heat_maps(open_page):
    page = open_page("")
    page.clock.install()
    open_page(mg.walkthrough(classifier_loss(n=100)).html)
    assert page.locator("canvas").count() == 4
    for button, step in [("next", 2), ("next", 3), ("back", 2), ("first", 1)]:
        page.click(f"#{button}")
        assert page.inner_text("#position") == f"step {step} of 13"
    page.click("#play")
    page.clock.run_for(60_000)
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("step 13 of 13", "Play")


def test_names_stay_text_and_pages_in_one_notebook_stay_apart(open_page):
    loss = sum(leaf([np.nan, np.inf], name=name) for name in AWKWARD_NAMES)
    first, second = open_page(mg.walkthrough(loss)._repr_html_() * 2).frames[1:]
    assert first.locator(".parameter .name").all_inner_texts() == AWKWARD_NAMES
    first.press("#next", "End")
    assert [frame.inner_text("#phase") for frame in (first, second)] == ["Backward", "Forward"]


def test_a_nan_far_down_is_shown_beside_its_cause(open_page):
    x = np.ones((64, 3))
    x[50, 1] = -1
    page = open_page(mg.walkthrough((leaf(x) * 2).log().sum()).html)
    page.click("#fault")
    assert page.locator(".readout").all_inner_texts() == ["[50, 1] = -2", "[50, 1] = NaN"]


def test_on_a_phone_each_steps_boxes_are_in_view_and_can_be_read(open_page):
    page = open_page(mg.walkthrough(nn.LSTM(2, 2)(mg.randn(3, 2))[0].sum()).html)
    page.set_viewport_size({"width": 390, "height": 844})
    while page.is_enabled("#next"):
        page.keyboard.press("ArrowRight")
        assert page.evaluate("""() => {
            const view = byId("viewport").getBoundingClientRect();
            return [...document.querySelectorAll(".touched, .node.active")].every((node) => {
                const { left, right, top, bottom, width } = node.getBoundingClientRect();
                const isInside = left >= view.left && right <= view.right;
                return isInside && top >= view.top && bottom <= view.bottom && width > 100;
            });
        }""")


def test_a_merge_is_two_true_equations_and_a_click_goes_to_the_final_gradient(open_page):
    w = leaf(3, name="w")
    page = open_page(mg.walkthrough(w * 2 + w * 5).html)
    page.click(".parameter")
    lines = [line.locator(".number").all_inner_texts() for line in page.locator(".terms").all()]
    assert lines == [["1", "2", "2"], ["2", "5", "7"]]
    assert page.inner_text(".final") == "final gradient"
    page.keyboard.press("ArrowLeft")
    assert page.locator(".partial").count() == 1


def test_the_first_nan_is_marked(open_page):
    page = open_page(mg.walkthrough(((leaf(1) - 2).log() * 3).exp()).html)
    assert page.inner_text(".node.fault .name") == "log"
    page.click("#fault")
    assert page.inner_text("#title") == "log"


def test_a_large_array_is_read_by_pointer_and_by_keyboard(open_page):
    page = open_page(mg.walkthrough(leaf(np.arange(120).reshape(2, 5, 12)).sum()).html)
    page.locator("canvas").click(position={"x": 15, "y": 2})
    assert page.inner_text(".readout") == "[0, 0, 1] = 1"
    for key in ["ArrowRight"] + ["ArrowDown"] * 6:
        page.keyboard.press(key)
    assert (page.inner_text(".readout"), page.inner_text("#phase")) == ("[1, 1, 2] = 74", "Forward")


def test_the_address_holds_the_step_and_space_plays_after_a_click(open_page):
    page = open_page(mg.walkthrough(classifier_loss()).html)
    page.click("#next")
    assert page.url.endswith("#step=2")
    page.reload()
    page.click("#next")
    page.keyboard.press(" ")
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("step 3 of 13", "Pause")


@pytest.mark.parametrize("size", [(390, 844), (1280, 720)])
def test_nothing_is_cut_off(open_page, size):
    model = mg.nn.MLP([2, 8, 8, 2])
    model[4].bias.data[:] = mg.tensor([-1.234e-20, -5.678e-21])
    page = open_page(mg.walkthrough(classifier_loss(model, 8) * 1e-9).html)
    page.set_viewport_size(dict(zip(("width", "height"), size)))
    cut_off = """() => {
        const inside = (e, outer) => {
            const [a, b] = [e, outer].map((x) => x.getBoundingClientRect());
            return a.left >= b.left - 1 && a.right <= b.right + 1;
        };
        const all = (selector) => [...document.querySelectorAll(selector)];
        return [
            ...all("figure td, figure canvas").filter((e) => !inside(e, e.closest(".row"))),
            ...all(".touched, .node.active").filter((e) => !inside(e, byId("viewport"))),
            ...all(".value, .gradient, main").filter((e) => e.scrollWidth > e.clientWidth),
            ...all("html").filter((e) => e.scrollHeight > innerHeight),
        ].map((e) => e.outerHTML.slice(0, 80));
    }"""
    for _ in range(15):
        assert page.evaluate(cut_off) == []
        page.keyboard.press("ArrowRight")


def test_an_untrusted_notebook_says_how_to_see_the_page(browser, tmp_path):
    pytest.importorskip("jupyterlab")
    with hosts.in_jupyterlab(tmp_path) as address, browser.new_page() as page:
        notebook = json.loads((path := tmp_path / "play.ipynb").read_text())
        shown = {"text/html": mg.walkthrough(leaf(1) * 2)._repr_html_(), "text/plain": ""}
        output = {"output_type": "display_data", "metadata": {}, "data": shown}
        notebook["cells"][0]["outputs"] = [output]
        path.write_text(json.dumps(notebook))
        page.goto(address)
        assert "trust the notebook" in page.inner_text(".jp-OutputArea-output", timeout=60_000)
