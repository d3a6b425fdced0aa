"""A teacher's own exercises. docs/tour/teaching.md describes the file that a teacher writes.

Only the teacher's process runs their solution. What it hands on, to a student's folder or to the
worker, is the starter, the lesson, and the cases with their answers.
"""

import ast
import json
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from minigrad.course.checking.loading import OUR_FILE, Code
from minigrad.course.checking.running import are_equal, is_numeric, run
from minigrad.course.content.cases import Part
from minigrad.course.content.steps import FILES, PARTS, defined_name, definitions, first_line

Handout: TypeAlias = dict[str, Any]

VERSION = 1
_KEYS = {"version", "name", "title", "lesson", "starter", "hint", "answers"}
_SOLUTION = re.compile(r"(?ims)^([ \t]*)#+ *BEGIN SOLUTION.*?#+ *END SOLUTION[^\n]*")
_TAKEN = {*FILES, *(part.name for part in PARTS), *sys.stdlib_module_names, "numpy", "minigrad"}


def prepare(paths: Sequence[Path], seed: int | list[int]) -> list[Handout]:
    """Make a handout from each of a teacher's files, in the order of their names."""
    if len({path.stem for path in paths}) < len(paths):
        raise ValueError("two exercises have the same file name. Rename one.")
    handouts = []
    for path in sorted(paths, key=lambda path: path.stem):
        try:
            handouts.append(_handout(path.stem, path.read_text("utf-8-sig"), seed))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if _is_teachers(frame)]
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            place = f", line {lines[0]}" if lines else ""
            raise ValueError(f"cannot use the exercise {path}{place}. {cause}") from None
    return handouts


def _is_teachers(frame: traceback.FrameSummary) -> bool:
    """A teacher's file is loaded in the same way as our solution, and under the same name."""
    return frame.filename == OUR_FILE


def _handout(name: str, source: str, seed: int | list[int]) -> Handout:
    if not name.isidentifier() or name in _TAKEN:
        raise ValueError(f"Python cannot import a new file as {name!r}. Give it another name.")
    tree = ast.parse(source)
    defined = definitions(source)
    lesson = ast.get_docstring(tree)
    if not lesson or "cases" not in defined:
        raise ValueError("It needs a docstring, which is the lesson, and a function cases(rng).")
    starter = _starter(tree, source)
    code = Code({name: source})
    module = code.module(name)
    texts = module.cases(np.random.default_rng(seed))
    cases = (_with_import(text, name, defined) for text in texts)
    answers = _answers(cases, code, name, starter)
    title, _, rest = lesson.lstrip("# ").partition("\n")
    return {
        "version": VERSION,
        "name": name,
        "title": title.strip(),
        "lesson": f"# {title}\n{rest}\n",
        "starter": starter,
        "hint": str(getattr(module, "HINT", "This exercise has none.")),
        "answers": answers,
    }


def _with_import(case: str, module: str, defined: Iterable[str]) -> str:
    """Put a line before a case that imports whatever it uses from the exercise's file."""
    words = {node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)}
    used = [word for word in defined if word in words]
    if not used:
        return case.strip()
    return f"from {module} import {', '.join(used)}\n{case.strip()}"


def _answers(cases: Iterable[str], solution: Code, name: str, starter: str) -> list[list[Any]]:
    """List each case, the solution's result, and the arguments that the solution writes to."""
    answers = []
    starter_fails = False
    for case in cases:
        right = run(case, solution)
        unwritten = run(case, Code({name: starter}))
        if right.error:
            raise right.error
        answers.append([case, _as_json(right.value), list(right.changed)])
        if unwritten.error or not are_equal(unwritten.value, right.value):
            starter_fails = True
    if not starter_fails:
        raise ValueError("Its starter passes every case. Yield a case that calls the solution.")
    return answers


def _starter(tree: ast.Module, source: str) -> str:
    """Return a teacher's file without its lesson, cases, hint and solutions."""
    lines = source.splitlines(keepends=True)
    private = [tree.body[0], *[x for x in tree.body if defined_name(x) in ("cases", "HINT")]]
    for statement in reversed(private):
        del lines[first_line(statement) - 1 : statement.end_lineno]
    starter, count = _SOLUTION.subn(r"\1raise NotImplementedError", "".join(lines))
    markers = re.findall(r"(?im)^\s*#+ *(BEGIN|END)\W*SOLUTION", source)
    if not count or [marker.upper() for marker in markers] != ["BEGIN", "END"] * count:
        raise ValueError("Put each solution between `# BEGIN SOLUTION` and `# END SOLUTION`.")
    return re.sub(r"\n{4,}", "\n\n\n", starter).strip() + "\n"


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if is_numeric(value):
        return {"array": np.asarray(value).tolist(), "shape": np.shape(value)}
    if isinstance(value, str):
        return value
    kind = "None" if value is None else f"a {type(value).__name__}"
    raise ValueError(
        f"A case ends in {kind}. Its last line must give a number, an array, a string, or a list "
        "of those."
    )


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    return np.reshape(value["array"], value["shape"]) if isinstance(value, dict) else value


def as_part(step: int, handout: Handout) -> Part:
    answers = {case: (_from_json(value), changed) for case, value, changed in handout["answers"]}
    name = handout["name"]
    return Part(step, name, name, handout["hint"], lambda _: iter(answers), answer=answers.get)


def hand_out(paths: Sequence[Path], folder: Path, seed: int) -> None:
    """Put exercises into a course's folder, without their solutions."""
    inside = [path for path in paths if folder.resolve() in path.resolve().parents]
    if inside:
        raise ValueError(f"{inside[0]} has your solution in it. Move it out of {folder}.")
    for handout in prepare(paths, seed):
        (folder / "exercises").mkdir(parents=True, exist_ok=True)
        (folder / f"exercises/{handout['name']}.json").write_text(json.dumps(handout, indent=1))


def in_folder(folder: Path) -> list[Handout]:
    handouts = []
    for path in sorted(folder.glob("exercises/[!.]*.json"), key=lambda path: path.stem):
        try:
            handout = json.loads(path.read_bytes())
            if _KEYS - handout.keys() or handout["version"] != VERSION:
                raise ValueError("it is from another version of minigrad")
            if handout["name"] != path.stem:
                raise ValueError(f"it should be called {handout['name']}.json")
        except (ValueError, AttributeError, KeyError) as error:
            raise ValueError(f"cannot read {path} ({error}). Ask for a new copy.") from None
        handouts.append(handout)
    return handouts
