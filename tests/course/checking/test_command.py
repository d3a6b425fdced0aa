import json
import os
import re
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import minigrad
from minigrad.course.checking import timing
from minigrad.course.content.steps import HERE, STEPS, definitions, solution_source
from minigrad.course.teaching.handouts import set_up
from tests.course.folders import OTHER_STYLE, OURS, contents, course, student
from tests.helpers import ROOT

IMPATIENT = "import time\nfrom minigrad.course.checking import timing\ntiming.PATIENCE = 0.1\n"


def test_the_first_run_sets_up_and_later_runs_change_nothing(tmp_path):
    folder = tmp_path / "my cöurse"
    first = course(folder)
    assert first.returncode == 1
    assert "Step 1: slope, in slopes.py, is yours to write" in first.stdout
    assert all((folder / "lessons" / lesson).exists() for _, lesson in STEPS.values())
    assert (folder / "lessons/pictures/two_paths.svg").exists()

    (folder / "slopes.py").write_bytes(b"\xef\xbb\xbfdef slope(f, x, h=1):\r\n\treturn 1 / 0\r\n")
    before = contents(folder)
    second = course("--hint", cwd=folder).stdout
    assert "ZeroDivisionError" in second and "slopes.py, line 2: return 1 / 0" in second
    assert "Hint: " in second and "Traceback" not in second
    assert contents(folder) == before


def test_a_folder_that_is_handed_out_links_only_to_itself(tmp_path):
    for lesson in set_up(tmp_path).glob("lessons/*.md"):
        prose = re.sub(r"(?ms)^```.*?^```|^    .*?$|`[^`]*`", "", lesson.read_text("utf-8"))
        for target in re.findall(r"\]\(([^)#]*)", prose):
            assert ".." not in target and (lesson.parent / target).exists(), (lesson, target)


@pytest.mark.slow
@pytest.mark.parametrize("source", [OURS, OTHER_STYLE])
def test_a_right_solution_passes(source, tmp_path):
    result = course(student(tmp_path, source=source), "--json")
    found = json.loads(result.stdout)
    assert (found["failure"], found["steps_passed"], result.returncode) == (None, 13, 0)


@pytest.mark.slow
def test_a_folder_from_version_1_keeps_its_code_and_is_told_what_step_9_asks(tmp_path):
    before = contents(student(tmp_path, source=ROOT / "tests/fixtures/course_version1"))
    found = minigrad.course.check(tmp_path).as_dict()
    assert (found["steps_passed"], found["failure"]["part"]) == (8, "fault_1")
    assert "name each run's fault" in found["failure"]["advice"]
    assert before.items() < contents(tmp_path).items() and (tmp_path / "gpt.py").exists()
    assert "That passes" in run(tmp_path, "repairs.py", "4")


def run(folder, *arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        ("def slope(f, x)\n    return 1", "syntax", "slopes.py, line 1: def slope(f, x)"),
        ("x = 1".encode("utf-16"), "syntax", "as UTF-8"),
        ("def slop(f, x): pass", "missing", "slopes.py has no slope"),
        ("def slope(f, x): pass", "wrong", "without a `return`"),
        ("x = 1\nexit()", "exit", "slopes.py, line 2: exit()"),
        ("import os\nos._exit(0)", "crash", "Python stopped"),
        ("import nowhere", "error", "line 1: import nowhere"),
        ("input()", "error", "EOFError"),
        ("raise KeyboardInterrupt", "error", "line 1"),
        ("def slope(f, x):\n    while True: print('{')", "timeout", "line 2: while True"),
    ],
)
def test_code_that_cannot_be_marked_gets_a_plain_message(source, kind, words, tmp_path):
    (tmp_path / "slopes.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    report = minigrad.course.check(tmp_path)
    assert not report
    assert report.as_dict()["failure"]["kind"] == kind
    assert words in str(report)
    assert "Traceback" not in str(report) and str(HERE.parent) not in str(report)


def test_a_loop_inside_one_call_is_stopped_too(tmp_path, monkeypatch):
    monkeypatch.setattr("minigrad.course.checking.checker.LONGEST_SILENCE", 1)
    (tmp_path / "slopes.py").write_text("sum(range(10**15))")
    assert minigrad.course.check(tmp_path).failure.kind == "timeout"


@pytest.mark.slow
def test_time_in_which_the_code_does_not_run_is_not_held_against_it(tmp_path):
    """A process that a busy machine keeps waiting looks just like one that sleeps."""
    student(tmp_path, ("slopes", "import numpy", "import time\ntime.sleep(5)\nimport numpy"))
    assert minigrad.course.check(tmp_path, step=1)


def test_code_that_waits_for_ever_is_stopped_and_is_not_told_of_a_loop(tmp_path):
    impatient = f"{IMPATIENT}def slope(*_): time.sleep(1e6)"
    report = minigrad.course.check(student(tmp_path, ("slopes", "", impatient)))
    assert report.failure.kind == "waiting"
    assert "time.sleep" in str(report) and "loop" not in str(report)


@pytest.mark.parametrize(
    ("share", "slowness", "kind", "seconds"),
    [
        (1, (1, 1), "timeout", 4),
        (1, (5, 5), "timeout", 20),  # a slow machine
        (1 / 30, (1, 30), "timeout", 120),  # a busy one
        (0, (1, 1), "waiting", 40),
    ],
)
def test_the_limit_follows_the_machine(share, slowness, kind, seconds, monkeypatch):
    slept = []
    clock = SimpleNamespace(sleep=slept.append, process_time=lambda: share * sum(slept))
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(timing, "slowness", lambda: slowness)
    stopwatch = timing.Stopwatch(4)
    assert next(filter(None, iter(stopwatch.tick, ""))) == kind
    assert sum(slept) == pytest.approx(seconds, rel=0.1)


def test_a_file_called_numpy_does_no_harm(tmp_path):
    (student(tmp_path) / "numpy.py").write_text("x = 1")
    assert minigrad.course.check(tmp_path, step=1)


def test_a_terminal_that_lacks_a_character_still_gets_the_report(tmp_path):
    prints = 'import sys\nsys.stdout.reconfigure(encoding="utf-8")\nprint("∂")'
    folder = student(tmp_path / "课程", ("slopes", "", prints))
    result = course(folder, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "\\u2202" in result.stdout and "slopes.py has no slope" in result.stdout


def test_a_notebook_is_told_what_to_type_in_a_notebook(tmp_path):
    reports = [repr(minigrad.course.check(tmp_path, hint)) for hint in (False, True)]
    assert "hint=True" in reports[0] and "course.solution('slope')" in reports[1]
    assert "--" not in "".join(reports).replace(str(tmp_path), "")
    assert repr(minigrad.course.solution(1)).startswith("# slopes.py\n\ndef slope(")


@pytest.mark.slow
def test_one_step_can_be_checked_on_its_own(tmp_path):
    shutil.copy(OTHER_STYLE / "layers.py", set_up(tmp_path))
    result = course(tmp_path, "--step", 6)
    assert result.returncode == 0 and "steps 1, 2, 3, 4. Step 6 passes." in " ".join(
        result.stdout.split()
    )
    result = course(tmp_path, "--step", 7)
    assert (
        result.returncode == 1 and "compute_gradient, in optimizers.py, is yours" in result.stdout
    )


def test_a_print_is_shown_and_does_no_harm(tmp_path):
    (tmp_path / "slopes.py").write_text(f"print('hello')\n{solution_source('slopes')}")
    report = minigrad.course.check(tmp_path)
    assert report.as_dict()["steps_passed"] == 1
    assert "slopes.py, line 1: print('hello')\nIt ended with:\n    hello" in str(report)


def test_watch_checks_again_on_a_save(tmp_path):
    command = [sys.executable, "-m", "minigrad", "course", tmp_path, "--watch", "--json"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["steps_passed"] == 0
            time.sleep(0.05)
            shutil.copy(HERE / "solutions/slopes.py", tmp_path / "new")
            (tmp_path / "new").replace(tmp_path / "slopes.py")
            assert json.loads(watcher.stdout.readline())["steps_passed"] == 1
        finally:
            watcher.kill()


@pytest.mark.slow
def test_solutions_and_wrong_commands(tmp_path):
    assert list(definitions(course("--solution", 3).stdout)) == [
        "ancestors", "chain_rule", "backpropagate",
    ]  # fmt: skip
    assert all(definitions(minigrad.course.solution(step)) for step in STEPS)
    for arguments, words in [
        (("--solution", 14), "from 1 to 13"),
        ((tmp_path, "--step", 0), "from 1 to 13"),
        ((tmp_path, "--mark", tmp_path), "after --mark"),
        (["README.md"], "another folder"),
    ]:
        result = course(*arguments)
        assert result.returncode == 2 and words in result.stderr


def with_our_solution(folder, step):
    """Put right engine files into a new folder, and our solution into one starter's script."""
    _, file, ours = minigrad.course.solution(step).split(None, 2)
    script = (set_up(folder) / file).read_text().replace("if __name__", f"{ours}\nif __name__")
    (student(folder) / file).write_text(script)
    return folder


def test_the_student_sees_their_own_graph_and_boundary(tmp_path):
    assert float(run(with_our_solution(tmp_path, 8), "train.py").partition("%")[0]) > 95
    words = list(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    assert (words.count("matmul"), words.count("leaf")) == (3, 8)
    assert len(ElementTree.parse(tmp_path / "boundary.svg").getroot()) > 600


@pytest.mark.slow
def test_the_students_gpt_sorts_and_shows_its_attention(tmp_path):
    assert float(re.search(r"([\d.]+)%", run(with_our_solution(tmp_path, 13), "gpt.py"))[1]) > 90
    cells = ElementTree.parse(tmp_path / "attention.svg").findall("*[@fill-opacity]")
    shares = np.reshape([float(cell.get("fill-opacity")) for cell in cells], (9, 9))
    assert np.allclose(shares.sum(1), 1, atol=0.01) and not np.triu(shares, 1).any()


def test_the_students_gpt_learns_a_text(tmp_path):
    script = with_our_solution(tmp_path, 13) / "gpt.py"
    script.write_text(script.read_text().replace("32, 48, 2000", "8, 16, 150"))
    (tmp_path / "text.txt").write_bytes("\ufeffa café\r\n".encode() + "a café\r\n".encode() * 50)
    assert run(tmp_path, "-X", "utf8", "gpt.py", "text.txt").count("a café\n") > 70


@pytest.mark.parametrize(
    ("content", "words"), [(b"short", "5 characters"), ("é".encode("utf-16") * 99, "UTF-8")]
)
def test_a_text_that_will_not_do(content, words, tmp_path):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(SystemExit, match=words):
        minigrad.course.read_text(tmp_path / "text")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "finding"),
    [(1, "too high"), (2, "no longer"), (3, "no longer"), (4, "overfits"), (5, "Vanishing")],
)
def test_a_broken_run_shows_only_its_signs_until_a_fault_is_named(number, finding, tmp_path):
    signs = run(set_up(tmp_path), "repairs.py", str(number))
    assert "does not pass" in signs and "val_loss" in signs and "\n- " not in signs
    script = tmp_path / "repairs.py"
    script.write_text(script.read_text().replace("= ...", '= "rate too low"'))
    first = run(tmp_path, "repairs.py", str(number)).split("\n- ")[1]
    assert finding in first and ".py:" not in first
