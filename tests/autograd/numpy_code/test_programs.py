"""Small random programs with loops, aliases, views and in-place operators, under `grad`."""

import random

import numpy as np
import pytest

from tests.one_rule import check

# a, b and c are always 3 × 3, u and v are vectors of 3, and s and t are scalars.
NAMES = {"M": "abc", "V": "uv", "S": "st", "I": ["0", "1", "2", "-1"], "K": ["0.5", "-2", "1.5"]}
EXPRESSIONS = {
    "M": [
        "{M}", "{M}.T", "{M}[::-1]", "{M}.copy()", "np.sin({M})", "{M} * {V}", "{M} @ {M} / 4",
        "np.outer({V}, {V}) / 4", "{M}.reshape(9).reshape(3, 3)", "{M}.ravel().reshape(3, 3)",
        "{M}.flatten().reshape(3, 3)", "np.moveaxis({M}, 0, 1)", "np.flip({M})", "{M}[[2, 0, 1]]",
        "np.zeros_like({M})", "np.where(np.eye(3), {S}, {M})", "np.rot90({M})", "+{M}",
        "{M}.astype(float, copy=False)", "np.stack([{V}, {V}, {V}], 1)", "np.atleast_2d({M})",
        "np.einsum('ij->ji', {M})", "{M}.T * {K}",
    ],
    "V": [
        "{V}", "{M}[{I}]", "{M}[:, {I}]", "{M}.ravel()[::4]", "{M}.reshape(-1)[3:6]", "{V}[::-1]",
        "{M}.mean(0)", "{M} @ {V} / 2", "np.cos({V})", "np.split({M}, 3, 1)[{I}][:, 0]",
        "{V}.cumsum()", "np.roll({V}, 1)", "{V}[[1, 1, 0]]", "np.ones_like({V})", "{V} * {S}",
        "np.einsum('ii->i', {M})", "list({M})[{I}]", "np.squeeze({M}[None, {I}])",
    ],
    "S": [
        "{S}", "{V}[{I}]", "{M}[{I}, {I}]", "{M}[{I}][{I}]", "{V}.sum()", "{M}.var()", "{V} @ {V}",
        "np.tanh({S})", "{V}.item({I})", "{V}.tolist()[{I}]", "{M}.flat[4]", "{K}", "{S} * {S} / 3",
    ],
}  # fmt: skip
STATEMENTS = [
    "{M} = {m}", "{V} = {v}", "{S} = {s}", "{M} {OP} {m}", "{M} {OP} {s}", "{V} {OP} {v}",
    "{S} {OP} {s}", "{V}[{I}] = {s}", "{V}[{I}] {OP} {s}", "{M}[{I}] = {v}", "{M}[:, 1:] {OP} {s}",
    "{M}[{I}][{I}] = {s}", "{V}[:] = {v}", "{V}[0], {V}[1] = {V}[1], {V}[0]", "{V}[1:] = {V}[:-1]",
    "{M}[0], {M}[1] = {M}[1], {M}[0]", "{M}[np.eye(3) > 0] {OP} {v}", "{V}[[0, 0, 2]] {OP} {v}",
    "kept.append({S})", "kept.append({V})", "{S}, {S} = {s}, {s}",
]  # fmt: skip


def program(seed):
    rng = random.Random(seed)

    class Choices(dict):
        def __missing__(self, key):
            if key == "OP":
                return rng.choice(["+=", "-=", "*="])
            if key in NAMES:
                return rng.choice(NAMES[key])
            return rng.choice(EXPRESSIONS[key.upper()]).format_map(self)

    def statement():
        return rng.choice(STATEMENTS).format_map(Choices())

    lines = ["b = a * 0.5", "c = np.cos(a)", "u = a[0]", "v = b.sum(1)", "s = t = a[1, 1]"]
    for _ in range(6):
        if rng.random() < 0.2:
            lines += ["for _ in range(2):", f"    {statement()}", f"    {statement()}"]
        else:
            lines.append(statement())
    return "\n    ".join(["def f(a):", "kept = []", *lines, "return a, b, c, u, v, s, t, kept"])


def run(seed, order):
    names = {"np": np}
    exec(source := program(seed), names)
    print(source)
    check(names["f"], np.random.default_rng(seed).uniform(-1, 1, (3, 3)), order)


@pytest.mark.parametrize("seed", range(100))
def test_a_program(seed):
    run(seed, order=2 if seed < 20 else 1)


@pytest.mark.slow
def test_many_more_programs():
    for seed in range(100, 1500):
        run(seed, order=1)
