"""Every gradient on every level of a page, against retain_grad and finite differences."""

import re

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.core.engine import ancestors
from minigrad.nn import functional as F
from minigrad.tensors import wrap
from minigrad.viz import formatting
from minigrad.viz.snapshot import Snapshot
from minigrad.viz.walkthrough import tiles
from minigrad.viz.walkthrough.levels import Level, top_level
from tests.viz.walkthrough.shown import data_of, numbers_of

WIDTH = 2


class Wired(nn.Module):
    """Some layers, and a function that says how they are wired."""

    def __init__(self, wiring, *layers):
        self.wiring = wiring
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.wiring(x, *self.layers)


def attend(x, query, key, norm):
    return norm(x + F.scaled_dot_product_attention(query(x), key(x), x, is_causal=True))


def loop_over_cell(x, cell):
    state = None
    outputs = []
    for row in x:
        state = cell(row, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return mg.stack(outputs)


def recur(x, layer):
    outputs, state = layer(x)
    last = state[1] if isinstance(state, tuple) else state
    return outputs[:, :WIDTH] * outputs[:, -WIDTH:] + last[0]


def both_outputs(x, inner):
    first, second = inner(x)
    return first * second


def u_net(x, down, middle, up):
    skip = down(x[None, None])
    low = middle(F.max_pool2d(skip, (1, 2)))
    return up(mg.cat([skip, low.expand(skip.shape)], 1))[0, 0]


def convolution(channels):
    return nn.Sequential(nn.Conv2d(channels, 1, 3, padding=1), nn.Tanh())


WIRINGS = {
    "skip": lambda inner: Wired(lambda x, f: x + f(x), inner()),
    "skip first": lambda inner: Wired(lambda x, f: x.sin() * f(x) + x, inner()),
    "branches": lambda inner: Wired(lambda x, f, g: f(x) * g(x), inner(), inner()),
    "shared": lambda inner: Wired(lambda x, f: f(f(x)) + f(x), inner()),
    "two outputs": lambda inner: Wired(
        both_outputs, Wired(lambda x, f: (y := f(x), y.tanh() + x), inner())
    ),
    "rows and whole": lambda inner: Wired(
        lambda x, f: f(x) + x, Wired(lambda x, f: mg.stack([r.sin() for r in x]) * f(x), inner())
    ),
    "post-norm": lambda inner: Wired(attend, inner(), dense(), nn.LayerNorm(WIDTH, eps=0.1)),
    "U-Net": lambda inner: Wired(u_net, convolution(1), convolution(1), convolution(2)),
    "RNN": lambda inner: Wired(recur, nn.RNN(WIDTH, WIDTH)),
    "LSTM": lambda inner: Wired(recur, nn.LSTM(WIDTH, WIDTH)),
    "GRU": lambda inner: Wired(recur, nn.GRU(WIDTH, WIDTH)),
    "deep LSTM": lambda inner: Wired(recur, nn.LSTM(WIDTH, WIDTH, 2, bidirectional=True)),
    "RNNCell": lambda inner: Wired(loop_over_cell, nn.RNNCell(WIDTH, WIDTH)),
    "LSTMCell": lambda inner: Wired(loop_over_cell, nn.LSTMCell(WIDTH, WIDTH)),
    "GRUCell": lambda inner: Wired(loop_over_cell, nn.GRUCell(WIDTH, WIDTH)),
}


def dense():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh())


def random_model(rng, depth):
    if not depth:
        return dense()
    return WIRINGS[rng.choice(list(WIRINGS))](lambda: random_model(rng, depth - 1))


def check_page(model, steps):
    x = mg.randn(steps, WIDTH).double().requires_grad_()
    Reader((nn.Sequential(dense(), model, dense()).double()(x) * x).sum()).check()


class Truth:
    """Each node's gradient from retain_grad, and each use's part of it from finite differences."""

    def __init__(self, loss):
        self.nodes = ancestors(loss.grad_fn)
        tensors = {n: wrap(n.value, n) if n.op else n.tensor() for n in self.nodes}
        for tensor in tensors.values():
            tensor.retain_grad()
        loss.backward(retain_graph=True)
        self.gradient = {node: tensor.grad.numpy() for node, tensor in tensors.items()}
        rng = np.random.default_rng(0)
        self.direction = {node: rng.uniform(0.5, 1.5, node.value.shape) for node in self.nodes}
        self.uses = {node: [] for node in self.nodes}  # in the order in which their parts arrive
        for user in reversed(self.nodes):
            for position, parent in enumerate(user.parents):
                if parent:
                    up, down = (self.nudged(user, position, step) for step in (1e-6, -1e-6))
                    self.uses[parent].append((user, (up - down) / 2e-6))

    def nudged(self, user, position, step):
        """Return the loss, if this one use alone had seen a slightly different value."""
        inputs = list(user.inputs)
        inputs[position] = inputs[position] + step * self.direction[user.parents[position]]
        changed = {user: user.op.forward(*inputs, **user.options)}
        for node in self.nodes:
            if any(parent in changed for parent in node.parents):
                inputs = [changed.get(p, x) for p, x in zip(node.parents, node.inputs)]
                changed[node] = node.op.forward(*inputs, **node.options)
        return changed[self.nodes[-1]]

    def check_final(self, numbers, node):
        np.testing.assert_allclose(numbers, self.gradient[node], rtol=1e-9, atol=1e-14)
        if self.uses[node]:
            self.check_sum(numbers, node, self.uses[node])

    def check_sum(self, numbers, node, uses):
        expected = sum(slope for _, slope in uses)
        assert numbers.shape == node.value.shape
        assert np.sum(numbers * self.direction[node]) == pytest.approx(expected, 1e-5, 3e-8)


class Reader:
    """Reads a page on which each value is called by its node's number, and checks what it says."""

    def __init__(self, loss):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(formatting, "number", lambda x, digits=0: repr(float(x)))
            patch.setattr(Level, "title", lambda self, item: f"#{item.node.number}")
            patch.setattr(tiles, "SIDES", (1000,))
            self.shown = data_of(loss)
        self.truth = Truth(loss)
        self.by_number = {node.number: node for node in self.truth.nodes}
        self.levels = list(top_level(Snapshot(loss, "")).all())
        self.finished = set()

    def node(self, text):
        return self.by_number[int(re.search(r"#(\d+)", text)[1])]

    def numbers(self, term):
        return numbers_of(self.shown, term)

    def check(self):
        for level, listed in zip(self.levels, self.shown["levels"], strict=True):
            boxes = {place: box for box, place in level.entries.items()}
            for place, drawn in enumerate(listed["nodes"]):
                item = getattr(boxes[place], "results", [boxes[place]])[-1]
                if "gradient" in drawn:
                    self.truth.check_final(self.numbers({"tile": drawn["gradient"]}), item.node)
            for step in listed["steps"]:
                if step["phase"] == "backward":
                    self.check_step(step, boxes[step["node"]])
        assert self.finished == set(self.truth.nodes[:-1])

    def check_step(self, step, box):
        inside = {item.node for item in box.results}
        met = {}  # how many of this box's uses of each value have had their row
        for row in step["rows"]:
            if row["heading"] == "The gradient that arrived":
                for term in row["terms"]:
                    node = self.node(term["caption"])
                    outside = [use for use in self.truth.uses[node] if use[0] not in inside]
                    self.truth.check_sum(self.numbers(term), node, outside)
                    if "only the part" not in term["caption"]:
                        self.truth.check_final(self.numbers(term), node)
            elif row["heading"] == "Its parameters' gradients":
                for term in row["terms"]:
                    self.truth.check_final(self.numbers(term), self.node(term["caption"]))
            elif row["heading"].startswith("All the parts"):
                node = self.node(row["heading"])
                for term, use in zip(row["terms"][:-1], self.truth.uses[node]):
                    self.truth.check_sum(self.numbers(term), node, [use])
                self.truth.check_final(self.numbers(row["terms"][-1]), node)
            elif row["heading"] == "The upstream gradient, gate by gate":
                gates = np.concatenate([self.numbers(term) for term in row["terms"]], -1)
                self.truth.check_final(gates, box.results[-1].node)
            else:
                node = self.node(row["heading"])
                own = [i for i, (user, _) in enumerate(self.truth.uses[node]) if user in inside]
                if not box.is_level:
                    met[node] = met.get(node, 0) + 1
                    own = [own[met[node] - 1]]
                self.check_row(row, node, own[0], own[-1] + 1)

    def check_row(self, row, node, start, end):
        """The row is about the node's uses from `start` to `end`."""
        uses = self.truth.uses[node]
        assert row["partial"] == (end < len(uses))
        if not row["partial"]:
            self.truth.check_final(self.numbers({"tile": row["gradient"]}), node)
            self.truth.check_final(self.numbers(row["terms"][-1]), node)
            self.finished.add(node)
        elif row["gradient"] is not None:
            self.truth.check_sum(self.numbers({"tile": row["gradient"]}), node, uses[:end])
        pieces = [self.node(term["caption"]) for term in row["terms"] if term["role"] == "piece"]
        whole = [use for use in uses[start:end] if use[0] not in pieces]
        is_summed = any(term["role"] == "summed" for term in row["terms"])
        for term in row["terms"]:
            numbers = self.numbers(term)
            if term["role"] == "piece":
                self.truth.check_final(numbers, self.node(term["caption"]))
            elif term["role"] == "upstream" and "in channel" not in term["caption"]:
                user = uses[start][0]
                g = numbers.mT if term["caption"].endswith("T") else numbers
                self.truth.check_final(g.reshape(user.value.shape), user)
            elif term["role"] == "earlier":
                self.truth.check_sum(numbers, node, uses[:start])
            elif term["role"] == "total" or term["caption"] == "all the parts together":
                self.truth.check_sum(numbers, node, uses[:end])
            elif term["role"] in ("summed" if is_summed else "contribution", "again"):
                self.truth.check_sum(numbers, node, whole)
        if start and row["gradient"] is not None and len(uses) <= 8:
            part, *rest = (term["role"] for term in row["terms"][-3:])
            assert part in ("contribution", "again") and rest == ["earlier", "total"]


@pytest.mark.parametrize(
    ("wiring", "steps"), [("LSTM", 9), ("post-norm", 3), ("rows and whole", 9), ("RNNCell", 4)]
)
def test_the_gradients_of_a_few_wirings(wiring, steps):
    check_page(WIRINGS[wiring](dense), steps)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, 3, 9, 20])
@pytest.mark.parametrize("wiring", WIRINGS)
def test_the_gradients_of_each_wiring(wiring, steps):
    check_page(WIRINGS[wiring](dense), steps)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_the_gradients_of_wirings_inside_wirings(seed):
    mg.manual_seed(seed)
    rng = np.random.default_rng(seed)
    outer = WIRINGS[list(WIRINGS)[seed % 7]]  # The first seven hold other wirings.
    model = outer(lambda: random_model(rng, 1 + seed % 2))
    check_page(model, int(rng.choice([2, 3, 9])))
