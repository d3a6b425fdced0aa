import math
import re

import pytest

import minigrad
from minigrad.playground import settings, surfaces
from minigrad.playground.formulas import FUNCTIONS, Formula
from tests.playground import hosts
from tests.playground.visits import expect, visit


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + 2^-y", -0.25 + 0.25),
        ("f(x, y) = X³ − 3·y²", 0.125 - 12),
        ("e^x * sin(pi * x) / ln(y)", math.exp(0.5) / math.log(2)),
        ("x + 9^9^9", math.inf),
        *[(f"{name}(x)", getattr(math, name, abs)(0.5)) for name in FUNCTIONS],
    ],
)
def test_a_formula_has_its_value(text, expected):
    point = minigrad.tensor([0.5, 2], minigrad.float64)
    assert Formula(text)(point).item() == pytest.approx(expected)


REFUSED = ["", "2x", "3", "x + z", "x.real", "__import__('os')", "sin(x, y)", "sin(x=x)", "[x][0]"]
REFUSED += ["x if x else y", "lambda: x", "'x' * 9", "x + True", "x + 1j", "x^101", "x\0", "x;y"]
REFUSED += ["-" * 40 + "x", "x+" * 101 + "x", "sin + x"]


@pytest.mark.parametrize("text", REFUSED)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"^(f|An exponent) "):
        Formula(text)


@pytest.mark.filterwarnings("ignore:.* diverged")
@pytest.mark.parametrize("text", ["(x - 3)^2 + log(x)  # evil", "x^2 + e*cos(y)", "x^3"])
def test_the_view_holds_the_paths_and_the_script_repeats_them(text, capsys):
    choices = settings.read(settings.FUNCTION, {"function": "your own", "formula": text, "x": "2"})
    race = surfaces.race(choices)
    adam = race["paths"][0]
    assert all(low < at < high for x in adam["x"] for at, (low, high) in zip(x, race["box"]))
    exec(script := surfaces.script(choices), {})
    assert f"Adam: f = {adam['f'][-1]:.4g}" in capsys.readouterr().out and "evil" not in script


def test_typing_a_function_and_then_a_mistake(browser):
    with hosts.served() as server, visit(browser, f"{server.address}#view=function") as page:
        page.select_option("[name=function]", "your own")
        for text in ("(x - 3)^2 + 7", "2x"):
            page.fill("[name=formula]", "")
            page.keyboard.type(f"{text}\n")
            expect(page.locator(".results table")).to_contain_text(
                re.compile(r"Adam0.137"), timeout=15000
            )
        expect(page.locator(".message")).to_contain_text("Write 2*x for 2x")
        expect(page).to_have_url(re.compile("formula=2x"))
