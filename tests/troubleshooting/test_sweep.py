"""Every sentence is checked against its table, and every first fix is tried, outside the trials."""

import itertools
import re

import pytest

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F
from tests.troubleshooting.setups import data, shuffled

MODELS = {
    "ReLU": lambda a, b: nn.MLP([a, 32, 32, b]),
    "tanh": lambda a, b: nn.MLP([a, 24, 24, b], nn.Tanh),
    "norm": lambda a, b: nn.Sequential(
        nn.Linear(a, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, b)
    ),
}
# Each fault's settings, and the words of the findings that would be true of it.
FAULTS = {
    "none": ({}, "more steps"),
    "high rate": ({"lr": 5}, "too high"),
    "low rate": ({"lr": 1e-7}, "too low"),
    "maximize": ({"maximize": True}, "maximize"),
    "huge eps": ({"eps": 1e3}, "eps"),
    "decay": ({"weight_decay": 5}, "weight_decay"),
    "far inputs": ({}, "inputs need scaling|more steps|no longer learn"),
    "placeholders": ({}, "extreme values|inputs need scaling|more steps"),
    "zeros": ({}, "no longer learn|New weights|starting weights|more steps"),
    "shuffled": ({}, "No signal"),
}
STEPS = {"untrained": 0, "partly trained": 12, "trained": 1000}
PAIRS = list(itertools.product(["moons", "spirals", "wine", "wave", "circles"], MODELS))


def cases():
    """Yield each fault at each stage with six seeds. Five of them wait for the thorough profile."""
    for seed in range(6):
        marks = [pytest.mark.thorough] if seed else []
        for i, (fault, stage) in enumerate(itertools.product(FAULTS, STEPS)):
            name, kind = PAIRS[(i + 4 * seed) % len(PAIRS)]
            yield pytest.param(name, kind, seed, fault, stage, marks=marks)


def loss_of(model, x, y):
    with minigrad.no_grad():
        return (F.mse_loss if y.is_floating_point() else F.cross_entropy)(model(x), y).item()


def train(model, x, y, optimizer, steps):
    if steps:
        minigrad.fit(model, x, y, None, optimizer, max(1, steps * 32 // len(x)), progress=False)


def check_against_the_table(report, finding):
    table = {}
    for line in str(report).split("\n\n")[1].splitlines()[1:]:
        name, *cells = re.split(r"\s{2,}", line)
        table[name] = cells
    if not finding.rows:
        assert finding.kind in ("inf or NaN", "A mistake")
        return
    text, (first, second) = str(finding), (row.name for row in finding.rows)
    if finding.kind == "It overfits":
        assert f"ended at {table[first][1]} with {first}" in text
        assert f"{table[second][2]} at its lowest" in text
        assert float(table[first][1]) > float(table[second][2])
        return
    column = 2 if "lowest held-out loss was" in text else 0
    a, b = table[first][column], table[second][column]
    assert f"was {a} with {first}, and {b} with {second}." in text
    a, b = (float(x.replace("not finite", "inf")) for x in (a, b))
    if finding.kind == "No signal was found":
        assert b > 0.7 * a
    elif finding.kind == "No cause was found":
        rows = [[float(x.replace("not finite", "inf")) for x in row] for row in table.values()]
        guess, now, *trials = rows
        assert float(re.search(r"trial was (\S+),", text)[1]) == min(x[0] for x in [guess, *trials])
        assert a < b and all(a - x[0] < 0.3 * b or now[2] - x[2] < 0.3 * b for x in trials)
    else:
        assert b < a


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind", "seed", "fault", "stage"), list(cases()))
def test_nothing_false_is_said_and_the_first_fix_helps(name, kind, seed, fault, stage):
    minigrad.manual_seed(seed)
    (x, y, outputs), (settings, true_words) = data(name), FAULTS[fault]
    x = 80 * x + 3000 if fault == "far inputs" else x
    x = x.masked_fill(minigrad.rand(x.shape) < 0.04, -9999) if fault == "placeholders" else x
    y = shuffled(y) if fault == "shuffled" else y
    model, settings = MODELS[kind](x.shape[1], outputs), {"lr": 0.01} | settings
    for p in model.parameters() if fault == "zeros" else ():
        nn.init.zeros_(p)
    optimizer = optim.Adam(model.parameters(), **settings)
    train(model, x, y, optimizer, STEPS[stage])

    report = minigrad.troubleshoot(model, x, y, optimizer=optimizer, progress=False)
    for finding in report.records or [report.all_clear]:
        check_against_the_table(report, finding)
    if (fault, stage) == ("none", "trained"):
        assert report.findings == [], report
    if not report.records:  # Some runs learn well in spite of their fault.
        return
    first, before = report.records[0], loss_of(model, x, y)
    # Whatever the fault, the two weaker models are also too weak for the spirals and the wave.
    is_weak = kind != "ReLU" and name in ("spirals", "wave")
    # At a rate of 5, rounding decides whether a run learns. If it does, the rate did no harm.
    if fault == "high rate" and first.kind == "It needs more steps":
        rows = re.findall(r"(?m)^(?:new weights|1,000 more steps) +(\S+)", str(report))
        assert len(rows) == 2 and max(map(float, rows)) < 0.1, report
        true_words = "more steps"
    assert re.search(true_words + "|plain MLP" * is_weak, first.kind), report
    if fault == "shuffled":
        return

    if "Try the MLP's layers" in first.fix:  # with its scaling and its optimizer
        x = (x - x.mean(0)) / x.std(0)
        model = nn.MLP([x.shape[1], 64, 64, outputs])
        optimizer = optim.Adam(model.parameters(), 0.01)
    elif "Train for longer" not in first.fix:
        if rate := re.search(r"Write lr=([\d.e-]+)\.", first.fix):
            settings["lr"] = float(rate[1])
        if key := re.search(r"Leave out (\w+)=", first.fix):
            del settings[key[1]]
        if "column's median" in first.fix:
            x = x.where(x != -9999, x.quantile(0.5, 0))
        if line := re.search(r"Write (x = .*), and use", first.fix):
            x = eval(line[1].removeprefix("x = "), {"x": x})
        model = MODELS[kind](x.shape[1], outputs)
        for layer in model.modules() if "kaiming_normal_" in first.fix else ():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        optimizer = optim.Adam(model.parameters(), **settings)
    train(model, x, y, optimizer, 4000 if "4,000 more" in first.evidence else 1000)
    assert loss_of(model, x, y) < 0.9 * before, report
