"""A model reads a table by name, or refuses it."""

import io

import numpy as np
import pandas as pd
import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import assert_close

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 3)), columns=["a", "b", "c"])
BACKWARDS = TABLE[["c", "b", "a"]]


@pytest.fixture
def model():
    model = nn.MLP([3, 4, 1])
    mg.fit(model, TABLE, TABLE.a, epochs=1, progress=False)
    return model


def reloaded(model):
    file = io.BytesIO()
    mg.save(model.state_dict(), file)
    file.seek(0)
    twin = nn.MLP([3, 4, 1])
    twin.load_state_dict(mg.load(file))
    return twin


@pytest.mark.parametrize("lose_names", [reloaded, lambda m: m[:2], lambda m: m[0]])
def test_a_model_without_the_names_refuses_a_table_and_its_advice_works(model, lose_names):
    other = lose_names(model)
    for call in ("other(BACKWARDS)", "other(input=BACKWARDS)", "other(BACKWARDS.iloc[0])"):
        with pytest.raises(TypeError, match=r"names of the table's columns.*to_numpy\(float\)"):
            eval(call)
    assert other(TABLE.to_numpy(float)).equal(other(mg.tensor(TABLE, mg.float32)))


def test_the_names_outlast_a_load_and_a_wrapper(model):
    expected = model(TABLE.to_numpy())
    model.load_state_dict(reloaded(model).state_dict())
    assert model(BACKWARDS).equal(expected)
    assert nn.Sequential(model, nn.Tanh())(BACKWARDS).equal(expected.tanh())


def test_a_single_column_and_a_dict_of_columns_have_no_order_to_get_wrong():
    class Picks(nn.Module):
        def forward(self, table):
            return mg.tensor(table["b"])

    assert_close(Picks()(dict(BACKWARDS)), TABLE.b)
    embedding = nn.Embedding(3, 2)
    assert embedding(pd.Series([2, 0], index=[7, 5])).equal(embedding.weight[[2, 0]])
