import json
import re
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import Op, nn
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
    for terms in (
        row["terms"] for row in rows if row["terms"][1:] and row["terms"][1]["sign"] in "×@"
    ):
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


def numbers_of(shown, term):
    tile = shown["tiles"][term["tile"]]
    return np.array(" ".join(tile["rows"]).split(), float).reshape(tile["dims"])


def rows_of(shown):
    return [row for step in shown["steps"] for row in step["rows"]]


def test_a_convolution_and_a_pooling_take_one_step_forward_and_one_back():
    model = nn.Sequential(nn.Conv2d(1, 1, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    image = mg.arange(36.0).view(1, 1, 6, 6)
    shown = data_of(nn.Linear(4, 1)(model(image)))
    titles = [step["title"].split(",")[0] for step in shown["steps"]]
    assert (
        titles[:5] == titles[:5:-1] == ["convolution", "ReLU", "max pooling", "reshape", "linear"]
    )
    first = shown["steps"][0]["rows"][0]["terms"][0]
    assert_close(numbers_of(shown, first), image)
    assert first["marked"] == [0, 1, 2, 6, 7, 8, 12, 13, 14]
    notes = " ".join(row.get("note", "") for row in rows_of(shown))
    assert "kernel was used at 16 positions" in notes and "largest element of a window" in notes


@pytest.mark.parametrize("frozen", ["", "x", "w", "b"])
@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ((2, 2, 4, 4), (2, 2, 2, 3), {"padding": 1, "stride": 2}),
        ((2, 4, 4), (4, 1, 2, 2), {"groups": 2, "dilation": 2}),
        ((2, 4, 5), (2, 2, 2), {"groups": 2, "padding": "same"}),
    ],
)
def test_a_convolutions_worked_sums_and_its_gradients_are_right(shape, kernel, settings, frozen):
    shapes = {"x": shape, "w": kernel, "b": kernel[:1]}
    given = {
        k: mg.tensor(mg.randn(s), requires_grad=k != frozen, name=k) for k, s in shapes.items()
    }
    out = getattr(nn.functional, f"conv{len(kernel) - 2}d")(*given.values(), **settings)
    shown = data_of(loss := (out * out).sum())
    loss.backward()
    rows = {row.get("heading"): row for row in rows_of(shown)}
    assert len(shown["steps"]) == 7 and len(shown["nodes"]) == 6
    for name in given.keys() - {frozen}:
        assert not rows[f"to {name}"]["partial"]
        assert_close(
            numbers_of(shown, rows[f"to {name}"]["terms"][-1]), given[name].grad, rtol=1e-3
        )
    *_, total, bias, _ = (numbers_of(shown, x) for x in shown["steps"][0]["rows"][1]["terms"])
    assert total + bias == pytest.approx(out.flatten()[0].item(), abs=2e-3)
    if frozen != "w":
        *_, total, every = rows["to w"]["terms"]
        expected = given["w"].grad.flatten()[every["marked"][0]].item()
        assert numbers_of(shown, total) == pytest.approx(expected, rel=1e-3)


def test_a_convolution_that_is_written_to_or_goes_wrong_is_still_shown():
    w = leaf(np.ones((1, 1, 2, 2)), np.float32, name="w")
    image = mg.ones(1, 3, 3)
    loss = nn.functional.conv2d(image, w).add_(1).sum()
    image += 1
    shown = data_of(loss)
    assert numbers_of(shown, rows_of(shown)[-1]["terms"][-1]).ravel().tolist() == [4] * 4
    shown = data_of(nn.functional.avg_pool2d(nn.functional.conv2d(image * 1e38, w), 2))
    assert shown["nodes"][shown["fault"]["node"]]["title"] == "convolution"
    shown = data_of(nn.functional.conv2d(image * np.nan, w))
    assert shown["nodes"][shown["fault"]["node"]]["title"] == "input"
    assert "patches" not in shown["fault"]["sentence"]


@pytest.mark.parametrize(
    ("kind", "words"),
    [(nn.RNN, "h at time 2"), (nn.LSTM, "forget gate f"), (nn.GRU, "update gate z at time 3")],
)
@pytest.mark.parametrize("shape", [(3, 2), (3, 5, 2)])
def test_a_recurrent_layer_names_its_time_steps_and_explains_the_shared_weight(kind, words, shape):
    shown = data_of(kind(2, 2)(mg.randn(shape))[0][-1].sum())
    text = json.dumps(shown)
    assert words in text and "batch" not in json.dumps(rows_of(shown))
    notes = [row["note"] for row in rows_of(shown) if row.get("heading") == "to weight_hh_l0"]
    assert [note[-2] for note in notes] == ["3", "2", "1"] and "3 time steps in all" in notes[0]
    assert "weight_ih_l0 was used at all 3 time steps" in text


def test_time_steps_of_stacked_layers_that_run_both_ways_on_packed_sequences():
    packed = nn.utils.rnn.pack_padded_sequence(mg.randn(2, 2, 1), [2, 1])
    shown = data_of(nn.RNN(1, 1, 2, bidirectional=True)(packed)[0].data.sum())
    forward = [step["title"] for step in shown["steps"] if step["phase"] == "forward"]
    assert [title[-6] for title in forward if title.startswith("tanh")] == list("1221" * 2)
    assert "tanh, in RNN, layer 1, reverse, time step 2 of 2" in forward


def test_a_layer_that_runs_twice_or_is_partly_frozen_is_described_truly():
    rnn, gru = nn.RNN(1, 1), nn.GRU(1, 1)
    shown = data_of(rnn(mg.ones(2, 1))[1] + rnn(mg.ones(3, 1))[1])
    assert "at 5 time steps in all" in str(rows_of(shown))
    times = [step["title"][-6:] for step in shown["steps"] if step["title"].startswith("tanh")]
    assert times[:5] == ["1 of 2", "2 of 2", "1 of 3", "2 of 3", "3 of 3"]
    gru.weight_ih_l0.requires_grad = gru.bias_ih_l0.requires_grad = False
    titles = [node["title"] for node in data_of(gru(mg.ones(2, 1))[1])["nodes"]]
    assert sum("at the start" in title for title in titles) == 1


def test_a_tensor_that_is_both_image_and_kernel_gets_both_parts():
    k = leaf([[[[1.0, 2], [3, 4]]]], name="k")
    shown = data_of(nn.functional.conv2d(k, k))
    parts = [row["terms"][-1] for row in rows_of(shown) if row.get("heading") == "to k"]
    assert [numbers_of(shown, x).ravel().tolist() for x in parts] == [[1, 2, 3, 4], [2, 4, 6, 8]]


def test_zero_times_inf_is_explained_and_unnamed_operands_are_told_apart():
    shown = data_of(leaf([0.0, 4]).sqrt()[1] * (leaf(2) + leaf(3)))
    rows = {row.get("heading"): row for row in rows_of(shown)}
    assert {"to parameter (1)", "to parameter (2)"} < rows.keys()
    assert "does not use that element" in rows["to parameter"]["note"]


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
    assert "b was used for each of the 5 rows." in rows["to b"]["note"]
    tile = shown["tiles"][rows["to z"]["gradient"]]
    assert tile["layout"] == "2 blocks of 40 × 3, one under another"
    assert tile["cut"] == "only rows 0 to 31 of 80"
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
