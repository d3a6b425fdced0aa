"""The replay reads Python's code objects, so it is also tested in the browser's Python."""

import json
from pathlib import Path

import pytest

from tests.playground.visits import visit
from tests.training.replay import programs

COMPARE = """
import json, logging
T.set_default_dtype(T.float64)
counts = []
logging.getLogger("minigrad").setLevel(logging.DEBUG)
logging.getLogger("minigrad").addFilter(lambda record: counts.append(record.args))

def compare(body):
    pairs = zip(trained(body, by_fit=True), trained(body, by_fit=False))
    agrees = all(np.allclose(np.asarray(a), np.asarray(b), 1e-7, 1e-9) for a, b in pairs)
    return json.dumps([agrees, counts[-1][0]])

compare
"""
ASK_EACH = """async ([code, requests]) => {
    const { downloadPython } = await import("./playground/python.js");
    const python = await (await downloadPython(() => {}))(code);
    const answers = [];
    for (const request of requests) answers.push(await python.ask(request));
    return answers;
}"""


@pytest.mark.slow
def test_a_users_own_module_is_replayed_and_never_stale(browser, address):
    code = Path(programs.__file__).read_text("utf-8") + COMPARE
    bodies = programs.REPLAYED + programs.AWKWARD
    with visit(browser, address, is_quiet=False) as page:
        answers = dict(zip(bodies, map(json.loads, page.evaluate(ASK_EACH, [code, bodies]))))
    assert [body for body in bodies if not answers[body][0]] == []
    assert [body for body in programs.REPLAYED if answers[body][1] < programs.STEPS - 7] == []
