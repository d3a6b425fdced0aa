"""Which part of a large array is shown, and in what colours."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from minigrad.viz.walkthrough import tiles
from tests.helpers import assert_close, leaf
from tests.viz.walkthrough.shown import data_of, rows_of


def tiles_of(shown, *dims):
    found = [tile for tile in shown["tiles"] if tile["dims"] == list(dims)]
    assert found
    return found


def cells(tile):
    return np.array([row.split() for row in tile["rows"]], float)


@pytest.mark.parametrize("loss_of", [F.cross_entropy, lambda x, y: F.nll_loss(x.log_softmax(1), y)])
@pytest.mark.parametrize("room", [tiles.MOST_NUMBERS, 0])
def test_the_targets_columns_are_shown(loss_of, room, monkeypatch):
    monkeypatch.setattr(tiles, "MOST_NUMBERS", room)
    scores = leaf(np.random.default_rng(0).normal(size=(50, 900)))
    targets = mg.arange(50) * 17 + 40
    loss = loss_of(scores, targets)
    shown = data_of(loss)
    loss.backward()
    for tile in tiles_of(shown, 50, 900):
        rows, columns = tile["places"]
        assert columns == targets[rows].tolist() and tile["focus"] == [0, 40]
    gradient = shown["tiles"][rows_of(shown)[-1]["gradient"]]
    assert_close(cells(gradient), scores.grad.numpy()[np.ix_(*gradient["places"])], rtol=1e-3)
    assert f"{len(columns)} chosen columns of 900" in gradient["cut"]


def test_the_rows_that_an_embedding_used_are_shown():
    table = nn.Embedding(1000, 4)
    shown = data_of(table(mg.tensor([[700, 90, 700]])).sum())
    for tile in tiles_of(shown, 1000, 4):
        assert tile["cut"] == "only rows 90, 685 to 715 of 1,000"
    gradient = shown["tiles"][rows_of(shown)[-1]["gradient"]]
    by_row = dict(zip(gradient["places"][0], cells(gradient)[:, 0]))
    assert {row: g for row, g in by_row.items() if g} == {90: 1, 700: 2}


def test_an_embedding_of_no_ids_shows_its_first_rows():
    shown = data_of(nn.Embedding(50, 4)(mg.zeros(0).long()).sum())
    assert {tile["cut"] for tile in tiles_of(shown, 50, 4)} == {"only rows 0 to 31 of 50"}


def test_two_tables_of_one_size_each_have_their_rows_shown():
    users, films = nn.Embedding(500, 4), nn.Embedding(500, 4)
    shown = data_of((users(mg.arange(100, 164)) * films(mg.arange(300, 364))).sum())
    assert all({100, 300} < set(tile["places"][0]) for tile in tiles_of(shown, 500, 4))


def padded_attention(blind_sample):
    """Attention by hand. One sample is all padding, so its softmax is NaN."""
    x = leaf(np.random.default_rng(0).normal(size=(30, 6, 8)))
    heads = x.view(30, 6, 2, 4).transpose(1, 2)
    is_padding = np.zeros((30, 1, 1, 6), bool)
    is_padding[..., -1] = is_padding[blind_sample] = True
    scores = (heads @ heads.mT).masked_fill(mg.tensor(is_padding), -np.inf)
    return (scores.softmax(-1) @ heads).sum()


def test_the_sample_with_the_nan_is_shown_behind_a_padding_mask():
    shown = data_of(padded_attention(23))
    for dims in [(30, 6, 8), (30, 6, 2, 4), (30, 2, 6, 4), (30, 2, 6, 6)]:
        for tile in tiles_of(shown, *dims):
            assert np.unravel_index(tile["focus"][0], dims[:-1])[0] == 23
    assert "Each block, for sample 23" in [row.get("heading") for row in rows_of(shown)]


def test_the_target_of_the_row_with_the_nan_is_shown():
    scores = np.zeros((200, 100))
    scores[150, 3] = np.nan
    shown = data_of(F.cross_entropy(leaf(scores), mg.arange(200) // 2))
    for tile in tiles_of(shown, 200, 100):
        rows, columns = tile["places"]
        assert 150 in rows and 75 in columns


FIRST_THREE_COLOURS = """(canvas) => {
    const side = canvas.width / 32;
    const { data } = canvas.getContext("2d").getImageData(0, side / 2, canvas.width, 1);
    return [0.5, 1.5, 2.5].map((x) => [...data.slice(4 * Math.floor(x * side)).slice(0, 4)]);
}"""


@pytest.mark.slow
def test_colours_are_on_the_scale_that_is_stated_and_a_mask_is_not_a_nan(open_page):
    x = np.ones((64, 64))
    x[0, :2] = np.nan, -np.inf
    x[63, 63] = -4  # out of view
    page = open_page(mg.walkthrough(leaf(x).sum()).html)
    assert "deepest colour at ±4" in page.inner_text("figure")
    nan, masked, one = page.locator("canvas").evaluate(FIRST_THREE_COLOURS)
    assert nan[0] - nan[1] > 100 and np.ptp(masked[:3]) < 20  # pink, and grey
    assert one[3] / 255 == pytest.approx(0.8 / 4, abs=0.01)
