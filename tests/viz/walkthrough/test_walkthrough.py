import contextlib
import itertools
import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import Op, nn
from minigrad.ops.symbols import Writer
from minigrad.viz import formatting
from minigrad.viz.walkthrough import layer_words
from tests.catalog import CASES, example
from tests.helpers import assert_close, leaf
from tests.viz.walkthrough.shown import data_of, numbers_of, rows_of


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4)
@given(st.data())
def test_every_equation_shown_holds(name, data):
    f, arrays = example(data, name)
    shown = data_of(f(mg, *map(leaf, arrays)).sin().sum())

    def array(term):
        tile = shown["tiles"][term["tile"]]
        return np.array(" ".join(tile["rows"]).split(), float).reshape(eval(tile["shape"] or "()"))

    steps = [step for level in shown["levels"] for step in level["steps"]]
    rows = [row for step in steps if step["phase"] == "backward" for row in step["rows"]]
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


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4)
@given(st.data())
def test_each_rule_shown_run_on_the_numbers_shown_gives_the_result_shown(name, data):
    f, arrays = example(data, name)
    names, literal = {"np": np}, Writer._literal

    def note_name(writer, value, write):  # A rule may call a function or use indices by name.
        text = literal(writer, value, write)
        if text.isidentifier() and (callable(value) or isinstance(value, np.ndarray)):
            text += f"_{len(names)}"
            names[text] = value
        return text

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formatting, "number", lambda x, digits=0: repr(float(x)))
        patch.setattr(Writer, "_literal", note_name)
        shown = data_of(f(mg, *map(leaf, arrays)).sin().sum())
    assume(not any(tile["cut"] for tile in shown["tiles"]))

    checked = 0
    for level in shown["levels"]:
        for step in level["steps"][::-1]:
            if step["phase"] != "backward" or "into" in level["nodes"][step["node"]]:
                continue
            forward = next(x for x in level["steps"] if x["node"] == step["node"])
            ops = [r for r in forward["rows"] if r["terms"][-1]["caption"].startswith("out")]
            for row in step["rows"]:
                if "rule" not in row or row["rule"] in RULES_IN_WORDS:
                    continue
                terms = list(itertools.takewhile(lambda x: x["role"] != "again", row["terms"]))
                found = []
                for op in ops:  # A function of several ops shows them all in one step.
                    if row["heading"].startswith(op.get("heading", "")):
                        values = {x["caption"].split(":")[0]: x for x in op["terms"]}
                        with contextlib.suppress(ValueError):  # It may be the other op's rule.
                            found.append(run_rule(shown, row, values, names))
                expected = numbers_of(shown, terms[-1])
                assert any(x.shape == expected.shape and np.allclose(x, expected) for x in found)
                checked += 1
    assert checked >= 2


RULES_IN_WORDS = {*layer_words.RULES.values(), "Σ g", "Σ g × weight", "Σ g × input"}
RULES_IN_WORDS |= {"g goes to each window's largest", "g is spread over each window"}
RULES_IN_WORDS |= {"g is added at the place that was read"}


def run_rule(shown, row, terms, names):
    values = {name: numbers_of(shown, term) for name, term in terms.items()}
    values |= {k: values[k].astype(bool) for k, t in terms.items() if t["caption"].endswith("mask")}
    upstream = next(x for x in row["terms"] if x["role"] == "upstream")
    g = numbers_of(shown, upstream)
    if upstream["caption"].endswith((".T", ".mT")):
        g = g.mT
    *before, last = row["rule"].splitlines()
    scope = names | values | {"g": g.reshape(values["out"].shape)}
    exec("\n".join([*before, f"result = {last}"]), scope)
    return np.asarray(scope["result"])


def test_after_a_step_it_says_what_to_do():
    w = leaf(1)
    loss = w * w
    loss.backward()
    mg.optim.SGD([w]).step()
    with pytest.raises(RuntimeError, match="Compute the loss again"):
        mg.walkthrough(loss)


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
    shown = data_of(loss)
    assert numbers_of(shown, rows_of(shown)[-1]["terms"][-1]).ravel().tolist() == [4] * 4
    image += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        mg.walkthrough(loss)
    shown = data_of(nn.functional.avg_pool2d(nn.functional.conv2d(image * 1e38, w), 2))
    assert shown["nodes"][shown["levels"][0]["fault"]]["title"] == "convolution"
    shown = data_of(nn.functional.conv2d(image * np.nan, w))
    assert shown["nodes"][shown["levels"][0]["fault"]]["title"] == "input"
    assert "patches" not in shown["fault"]["sentence"]


@pytest.mark.parametrize(
    ("kind", "words"),
    [(nn.RNN, "h at time 2"), (nn.LSTM, "forget gate f"), (nn.GRU, "update gate z at time 3")],
)
@pytest.mark.parametrize("shape", [(3, 2), (3, 5, 2)])
def test_a_recurrent_layer_names_its_time_steps_and_explains_the_shared_weight(kind, words, shape):
    layer = kind(2, 2)
    shown = data_of(loss := layer(mg.randn(shape))[0][-1].sum())
    text = json.dumps(shown)
    assert words in text and "batch" not in json.dumps(rows_of(shown))
    rows = [x for x in rows_of(shown) if x.get("heading") == "All the parts of weight_hh_l0"]
    # If the time steps are levels, the row is both in the first one and in the step over it.
    assert len(rows) == (1 if shown["isSmall"] else 2)
    loss.backward()
    for row in rows:
        *parts, total = row["terms"]
        assert [part["caption"] for part in parts] == [f"from time step {t}" for t in (3, 2, 1)]
        assert_close(numbers_of(shown, total), layer.weight_hh_l0.grad, rtol=1e-3)
        assert_close(sum(numbers_of(shown, x) for x in parts), layer.weight_hh_l0.grad, atol=2e-3)
    assert "weight_ih_l0 was used at all the time steps" in text


def test_time_steps_of_stacked_layers_that_run_both_ways_on_packed_sequences():
    packed = nn.utils.rnn.pack_padded_sequence(mg.randn(2, 2, 1), [2, 1])
    shown = data_of(nn.RNN(1, 1, 2, bidirectional=True)(packed)[0].data.sum())
    steps = [step for level in shown["levels"] for step in level["steps"]]
    forward = [step["title"] for step in steps if step["phase"] == "forward"]
    assert [title[-6] for title in forward if title.startswith("tanh")] == list("1221" * 2)
    assert "tanh, in RNN, layer 1, reverse, time step 2 of 2" in forward


def test_a_layer_that_runs_twice_or_is_partly_frozen_is_described_truly():
    rnn, gru = nn.RNN(1, 1), nn.GRU(1, 1)
    shown = data_of(rnn(mg.ones(2, 1))[1] + rnn(mg.ones(3, 1))[1])
    assert "weight_hh_l0 was used 5 times" in str(rows_of(shown))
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


def test_the_words_of_a_step():
    w, z = leaf([[3.0]], name="w"), leaf(np.ones((2, 40, 3)), name="z")
    b = leaf([1.0, 2], name="b")
    loss = mg.nn.functional.binary_cross_entropy_with_logits(z, z.detach() / 2)
    shown = data_of(loss + (w**2 * -10.385).sum() + (mg.ones(5, 2) + b).sum())
    rows = {row.get("heading"): row for step in shown["steps"] for row in step["rows"]}
    assert shown["tiles"][rows["to w"]["gradient"]]["size"] == "-62.31"
    assert "b was used for each of the 5 rows." in rows["to b"]["note"]
    rows["to z"] = rows["binary cross-entropy: to z"]
    tile = shown["tiles"][rows["to z"]["gradient"]]
    assert tile["layout"] == "2 tables of 40 × 3, one under another"
    assert tile["cut"] == "only rows 0 to 31 of 80"
    assert "to to" not in str(rows) and "--" not in rows["to z"]["rule"]


def shows(tile, row, column):
    rows, columns = tile["places"]
    return row in rows and column in columns


def test_the_cause_of_a_nan_is_shown_at_the_nans_own_place():
    x = np.ones((64, 64))
    x[50, 3] = -1
    shown = data_of(leaf(x).log().sum())
    for term in shown["steps"][0]["rows"][0]["terms"]:
        tile = shown["tiles"][term["tile"]]
        assert tile["focus"] == [50, 3] and shows(tile, 50, 3)


@pytest.mark.parametrize("seed", range(4))
def test_the_weight_that_a_convolution_works_out_is_among_those_shown(seed):
    mg.manual_seed(seed)
    shown = data_of(nn.Conv2d(16, 16, 3)(mg.randn(1, 16, 5, 5)).square().sum())
    (every,) = [x for row in rows_of(shown) for x in row["terms"] if "every" in x["caption"]]
    assert shows(shown["tiles"][every["tile"]], *divmod(every["marked"][0], 3))
