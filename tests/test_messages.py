"""An error gives a fix only where the facts support it. Each row has a right and a wrong advice."""
# ruff: noqa: E501  (one program to a line)

import re

import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.nn import functional as F
from minigrad.nn.utils import rnn
from minigrad.utils.data import DataLoader

ERRORS = [
    ("nn.Conv2d(1, 4, 3)(x(32, 8, 8))", r"one sample with 32 channels.*unsqueeze\(1\)", "in_channels"),
    ("nn.Conv2d(3, 4, 3)(x(5, 8, 8, 3))", r"permute\(0, 3, 1, 2\)", "in_channels"),
    ("nn.Conv2d(3, 4, 3)(x(8, 8, 3))", r"permute\(2, 0, 1\)", "unsqueeze"),
    ("nn.Conv2d(1, 4, 3)(x(8, 8, 1))", r"permute\(2, 0, 1\)", "unsqueeze"),
    ("F.scaled_dot_product_attention(*[x(3, 5, 8)] * 2, x(2, 5, 8))", "batches", "remapped"),
    ("nn.Conv1d(4, 4, 3)(x(20, 4))", r"permute\(1, 0\)", "unsqueeze"),
    ("nn.Conv2d(3, 4, 3)(x(1, 8, 8))", "in_channels", "unsqueeze|permute"),
    ("F.cross_entropy(x(4, 7, 3), ints(28))", r"reshape\(-1, 3\)", "batch_first"),
    ("F.cross_entropy((x(4, 3).requires_grad_(),) * 3, ints(4))", "tuple of 3", "detach|recurrent"),
    ("nn.LSTM(3, 4)(x(5, 2, 3), x(1, 2, 4))", "h_0 and c_0, as a pair", "batch_first"),
    ("rnn.pack_padded_sequence([x(4), x(2)], [4, 2])", "pad_sequence", "attribute"),
    ("F.scaled_dot_product_attention(x(3, 5, 8), *[x(2, 5, 8)] * 2)", "batches", "remapped"),
    ("mg.fit(nn.Linear(2, 1), x(4, 2), x(4, 1), lambda o, y: (o - y).sum().item())", "not a float", "attribute"),
    ("mg.fit(nn.Linear(2, 1), x(4, 2), x(4, 1), nn.MSELoss(reduction='none'))", r"loss must.*\(4, 1\)", "tolist"),
    ("nn.Conv1d(3, 4, 3)(x(5, 8, 3))", r"permute\(0, 2, 1\)", "in_channels"),
    ("nn.Conv2d(1, 4, 3)(x(5, 64))", "flat", "unsqueeze"),
    ("nn.Linear(144, 2)(x(3, 4, 6, 6))", r"144 numbers in all.*nn\.Flatten", "in_features"),
    ("nn.Linear(100, 2)(x(3, 4, 6, 6))", r"Flatten.*in_features=144", "to 6"),
    ("nn.Linear(3, 2)(x(3, 7))", "if the input is as you meant.*transpose", "Flatten"),
    ("nn.BatchNorm1d(4)(x(2, 7, 4))", "Either", "Make the layer"),
    ("nn.GRU(3, 4)(x(5, 2, 7))", "input_size", "unsqueeze"),
    *[
        (f"nn.Sequential(nn.{first}(4, 4), nn.{second})(x(1, 2, 4))", r"tuple of 2.*\(output, state\)", "detach")
        for first in ("LSTM", "GRU")
        for second in ("Linear(4, 2)", "Tanh()", "ReLU()", "Dropout()", "GRU(4, 4)", "BatchNorm2d(4)", "LazyLinear(1)", "MaxPool2d(1)")
    ],
    ("mg.no_grad()(nn.Sequential(nn.GRU(4, 4), nn.Linear(4, 2)))(x(1, 2, 4))", r"Layer '1' \(Linear\)", "detach"),
    ("nn.Linear(4, 2)(nn.GRU(4, 4)(packed)[0])", "PackedSequence.*pad_packed_sequence", "detach"),
    ("nn.Linear(4, 2)(nn.GRU(4, 4)(packed))", "tuple of 2", "detach"),
    ("F.mse_loss(x(2, 3).max(1), x(2))", r"\.values", "detach"),
    ("F.cross_entropy(x(4, 6, 10), ints(4, 6))", r"reshape\(-1, 10\)", "squeeze"),
    ("F.cross_entropy(x(24, 10), ints(4, 6))", "flatten the labels", "squeeze"),
    ("F.cross_entropy(x(16, 10), ints(4))", "view or reshape", "squeeze|argmax"),
    ("F.cross_entropy(x(4, 6, 10), ints(4))", "last step", r"squeeze\(|argmax"),
    ("F.cross_entropy(x(4, 3), ints(4, 3))", r"argmax\(1\)", "squeeze"),
    ("F.cross_entropy(x(4, 3), x(4, 5))", "scores' own shape", "argmax|long"),
    ("F.cross_entropy(x(4, 3), x(4))", "not whole numbers", "Use .long"),
    ("F.cross_entropy(x(4, 1), ints(4).float())", "BCEWithLogitsLoss", "squeeze"),
    ("F.cross_entropy(ints(4), x(4, 3))", "scores first", "squeeze|argmax"),
    ("F.cross_entropy(x(1, 3), [3])", "numbered from 0", "BCE"),
    ("F.mse_loss(x(4, 2), x(4))", "last layer", "squeeze"),
    ("F.mse_loss(x(4), x(4, 1))", r"target\.squeeze", r"prediction\.squeeze"),
    ("F.mse_loss(x(4, 2), x(4, 2), weight=x(3))", "weight of shape", "broadcast"),
    ("F.binary_cross_entropy(x(2).sigmoid(), [1.0, 2])", "targets from 0 to 1", "logits"),
    ("nn.Embedding(5, 2)(x(3))", "not whole numbers", "Use .long"),
    ("x(3)[x(2)]", "not whole numbers", "Use .long"),
    ("x(2, 5, 5).masked_fill(x(2, 5) > 0, 0)", r"mask of shape \(2, 5\).*\(2, 5, 5\)", "operands"),
    ("F.scaled_dot_product_attention(*[x(3, 5, 8)] * 3, x(3, 5) > 0)", r"attn_mask has shape \(3, 5\)", "operands"),
    ("F.scaled_dot_product_attention(*[x(3, 5, 8)] * 3, x(3, 1, 1, 5))", "no extra dimension", "operands"),
    ("list(DataLoader([{'a': x(2)}, {'a': x(3)}], 2))", "collate_fn", "stack"),
    ("rnn.pad_sequence([x(2, 3), x(2, 4)])", "one shape of step", "concatenate"),
    ("rnn.pad_sequence([ints(2), ints(1)], padding_value=0.5)", "cannot hold", "concatenate"),
    ("mg.draw(nn.Linear(1, 1))", r"model\(x\)", "item"),
    ("mg.explain(nn.GRU(1, 1)(x(2, 1)))", "Pick one", r"model\(x\)|item\(\)"),
    ("mg.fit(nn.Linear(2, 2), [[1.0, 2], [3.0]], [0, 1])", "one length", "text"),
    ("mg.play(nn.Linear(3, 2), x(50, 4), ints(50))", r"\(50, 4\)", r"\(2, "),
    ("mg.play(nn.Linear(4, 2), x(50, 4), x(50, 3))", r"\(50, 2\).*\(50, 3\)", r"\(2, "),
    ("mg.play(nn.Linear(4, 1), x(50, 4), x(50), lambda o, y: (o - y).sum())", r"\(50, 1\) against", r"\(2, "),
    ("optim.lr_scheduler.ExponentialLR(optim.SGD([x(1)]), 0.5).step(0.3)", "counts the epochs", "positional"),
    ("mg.zeros(2, size=3)", "'size' twice", "no argument"),
    ("x(2).sum(0, dim=0)", "'dim' twice", "too many"),
    ("mg.sum(x(2, 2), axis=0, dim=1)", "both 'axis' and 'dim'", "no argument"),
    ("x(2, 2).mean(0, keepdim=True, keepdims=True)", "both 'keepdims' and 'keepdim'", "no argument"),
]  # fmt: skip


@pytest.mark.parametrize(("program", "right", "wrong"), ERRORS)
def test_the_advice_fits_the_facts(program, right, wrong):
    names = dict(mg=mg, nn=nn, optim=optim, F=F, rnn=rnn, DataLoader=DataLoader, x=mg.randn)
    names["ints"] = lambda *shape: mg.zeros(shape, dtype=mg.long)
    names["packed"] = rnn.pack_padded_sequence(mg.randn(3, 2, 4), [3, 1])
    with pytest.raises((TypeError, ValueError, IndexError)) as caught:
        eval(program, names)
    assert re.search(right, str(caught.value)) and not re.search(wrong, str(caught.value))


def test_draw_takes_whatever_a_recurrent_layer_returns():
    packed = rnn.pack_padded_sequence(mg.randn(3, 2, 1), [1, 3], enforce_sorted=False)
    for x in (mg.randn(3, 2, 1), packed):
        assert "weight_hh_l0" in mg.draw(nn.LSTM(1, 2)(x)).source
