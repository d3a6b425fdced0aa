import json
import re
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import Op
from tests.catalog import CASES, example
from tests.helpers import AWKWARD_NAMES, assert_close, classifier_loss, leaf


def data_of(loss):
    page = mg.walkthrough(loss).html
    return json.loads(re.search(r'type="application/json">(.*)</script>', page)[1])


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4)
@given(st.data())
def test_every_equation_shown_holds(name, data):
    f, arrays = example(data, name)
    shown = data_of(f(mg, *map(leaf, arrays)).sin().sum())

    def array(term):
        tile = shown["tiles"][term["tile"]]
        return np.array(" ".join(tile["rows"]).split(), float).reshape(eval(tile["shape"] or "()"))

    rows = [row for step in shown["steps"] if step["phase"] == "backward" for row in step["rows"]]
    for terms in (row["terms"] for row in rows if row["terms"][1]["sign"] in "×@"):
        if any(shown["tiles"][term["tile"]]["cut"] for term in terms):
            continue
        a, b, result = map(array, terms[:3])
        found = a * b if terms[1]["sign"] == "×" else a @ b
        # Each number is shown to 4 digits, so each term of a sum is off by at most 1 in 1,000.
        terms_size = np.abs(a * b) if terms[1]["sign"] == "×" else np.abs(a) @ np.abs(b)
        assert (np.abs(found.ravel() - result.ravel()) <= 1.6e-3 * terms_size.ravel() + 1e-15).all()
    assert rows


def test_after_a_step_it_says_what_to_do():
    w = leaf(1)
    loss = w * w
    loss.backward()
    mg.optim.SGD([w]).step()
    with pytest.raises(RuntimeError, match="Compute the loss again"):
        mg.walkthrough(loss)


@pytest.fixture
def open_page(browser, tmp_path):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda r: r.url.startswith("file:") or problems.append(r.url))

    def show(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    page.close()
    assert problems == []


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


def test_a_page_is_not_saved_as_a_picture(tmp_path):
    with pytest.raises(ValueError, match=r"end .* in \.html"):
        mg.walkthrough(leaf(1) * 2).save(tmp_path / "graph.svg")


@pytest.mark.parametrize("value", [2, [2, 3]])
@pytest.mark.parametrize(("limit", "is_product"), [(9, True), (1, False)])
def test_a_rule_that_clips_is_not_shown_as_a_product(value, limit, is_product):
    clip = Op("clip", np.copy, [lambda g, out, x: np.clip(g, -limit, limit)])
    (row,) = data_of((clip(leaf(value)) * 4).sum())["steps"][-1]["rows"]
    assert (row["terms"][1]["sign"] in "×@") == is_product


def test_a_users_name_means_one_value_and_headings_match_the_boxes():
    x = leaf(2, name="x")
    step = data_of((x * 3) * x)["steps"][3]
    assert step["formula"] == "out = h * x"
    assert [row["heading"] for row in step["rows"]] == ["to multiply by 3", "to x"]


def test_a_convolution_shows_one_output_as_its_patch_times_the_kernel():
    image, kernel = mg.arange(9.0).view(1, 1, 3, 3), leaf([[[[1, 0], [2, -1]]]], np.float32)
    shown = data_of(mg.nn.functional.conv2d(image, kernel).sum())
    (row,) = [r for s in shown["steps"] for r in s["rows"] if "a patch" in r.get("heading", "")]
    numbers = [shown["tiles"][term["tile"]]["rows"] for term in row["terms"]]
    assert numbers == [["0 1", "3 4"], ["1 0", "2 -1"], ["0 0", "6 -4"], ["2"]]


def test_it_needs_no_graphviz_and_no_two_boxes_overlap(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    rng, values = np.random.default_rng(0), [leaf(1.0), leaf(2.0)]
    for _ in range(40):
        values.append(values[-1] * values[rng.integers(len(values))] + leaf(0.5))
    shown = data_of(values[-1])
    at = np.array([node["at"] for node in shown["nodes"]])
    assert ((abs(at[:, None] - at) < shown["box"]).all(-1) == np.eye(len(at))).all()
    assert all(at[edge["from"], 0] < at[edge["to"], 0] for edge in shown["edges"])
    assert (at + np.divide(shown["box"], 2) <= np.add(shown["size"], 0.1)).all() and at.min() > 0


def test_the_words_of_a_step():
    w, z = leaf([[3.0]], name="w"), leaf(np.ones((2, 40, 3)), name="z")
    b = leaf([1.0, 2], name="b")
    loss = mg.nn.functional.binary_cross_entropy_with_logits(z, z.detach() / 2)
    shown = data_of(loss + (w**2 * -10.385).sum() + (mg.ones(5, 2) + b).sum())
    rows = {row.get("heading"): row for step in shown["steps"] for row in step["rows"]}
    assert shown["tiles"][rows["to w"]["gradient"]]["size"] == "-62.31"
    assert "b was used for each of the 5 rows of the batch" in rows["to b"]["note"]
    tile = shown["tiles"][rows["to z"]["gradient"]]
    assert tile["layout"] == "2 blocks of 40 × 3, one under another"
    assert tile["cut"] == "the last 48 of 80 rows are left out"
    assert "to to" not in str(rows) and "--" not in rows["to z"]["rule"]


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
