"""Finding each student's files in the folders and zips that a teacher has collected."""

import contextlib
import functools
import glob
import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

from minigrad.course.content.steps import FILES

# A file or folder on disk, a folder in a zip, or the function that opens a file in a zip.
Entry: TypeAlias = Path | dict[str, Any] | Callable[[], IO[bytes]]
Folder: TypeAlias = dict[str, Entry]

LARGEST_FILE = 5_000_000
LARGEST_ZIP = 200_000_000  # bytes; the second is for a zip in a zip
MOST_FILES = 500
DEEPEST = 10
NOTHING = "It has none of the course's files."
# Both platforms put the student in front of the name of what was handed in.
_MOODLE = re.compile(r"(?P<student>.+)_assignsubmission_(?P<kind>[a-z]+)_?(?P<file>.*)")
_CANVAS = re.compile(r"(?P<student>.*?(_\d+|anon_[^_]+))_(\d+_(?P<file>.+)|(?P<kind>\w+)\.html)")


class Submission(NamedTuple):
    name: str
    files: Folder | None  # None if it cannot be marked
    note: str = ""
    has_student: bool = False  # a learning platform has put the student into its name


def find_all(paths: Sequence[str]) -> list[Submission]:
    """Return what is in these folders and zips, each of which is one student's or a class's."""
    given: Folder = {x: Path(x) for path in paths for x in _expanded(path)}
    absent = [x for x in given if not os.path.exists(x)]
    if len(absent) == len(given):
        raise ValueError(f"there is no folder or zip called {absent[0]}.")
    students, others = _by_student({x: given[x] for x in given if x not in absent})
    found = [x for name in students for x in _of_student(name, students[name], DEEPEST)]
    for name in others:
        found += _find(name, given[name]) or [Submission(name, None, NOTHING)]
    return found + [Submission(name, None, "There is no such folder or zip.") for name in absent]


def _expanded(path: str) -> list[str]:
    """Expand a *, which Windows' shells leave as it is."""
    pattern = glob.escape(os.path.expanduser(path)).replace("[*]", "*")
    return sorted(glob.glob(pattern)) or [path]


def _find(name: str, entry: Entry, depth: int = DEEPEST) -> list[Submission]:
    try:
        members = list_members(entry)
    except zipfile.BadZipFile:
        return [Submission(name, None, "It is not a whole zip file. Ask for a new one.")]
    except Exception as error:  # A damaged zip can raise errors of many other types too.
        return [Submission(name, None, f"It cannot be read: {error}.")]
    own = [file for file in FILES if f"{file}.py" in members]
    found = [Submission(name, members)] if own else []
    # A stray file or two may lie beside the real work. A package or a venv holds none.
    if len(own) > 3 or not depth or members.keys() & {"__init__.py", "pyvenv.cfg"}:
        return found
    students, others = _by_student(members)
    inside = {x: _of_student(f"{name}/{x}", students[x], depth - 1) for x in sorted(students)}
    for x in sorted(others):
        if _can_hold_work(x, others[x]):
            inside[x] = _find(f"{name}/{x}", others[x], depth - 1)
    empty = [x for x in inside if not inside[x]]
    if len(inside) - len(empty) > 1:  # a class, in which everyone gets a row
        inside |= {x: [Submission(f"{name}/{x}", None, NOTHING)] for x in empty}
    found += [submission for listed in inside.values() for submission in listed]
    if len(found) != 1 or found[0].has_student or own:
        return found
    beside = f" The work is in {found[0].name}, and there is none in {', '.join(empty[:5])}."
    return [found[0]._replace(name=name, note=(found[0].note + beside * bool(empty)).strip())]


def _of_student(name: str, entry: Entry, depth: int) -> list[Submission]:
    copies = _find(name, entry, depth) or [Submission(name, None, NOTHING)]
    several = f"This student's work is in {len(copies)} places, each with a row. " * (
        len(copies) > 1
    )
    return [x._replace(note=several + x.note, has_student=True) for x in copies]


def _by_student(members: Folder) -> tuple[Folder, Folder]:
    """Gather what a learning platform has named after one student. Return that, and the rest."""
    students: dict[str, Any] = {}
    others = {}
    for name, member in members.items():
        place, own_name = os.path.split(name.rstrip("/\\"))
        # A zip's name may hold a date or the like, so only long numbers are taken for Canvas's.
        may_be_canvas = re.search(r"(\d{3}|anon_[^_]+)_\d{3,}_|\d_\d{5,}_|\.(py|html)$", own_name)
        if match := _MOODLE.fullmatch(own_name) or (may_be_canvas and _CANVAS.fullmatch(own_name)):
            folder = students.setdefault(os.path.join(place, match["student"]), {})
            file = match["file"] or match["kind"]
            folder[own_name if file in folder else file] = member
        else:
            others[name] = member
    for folder in students.values():
        for file in list(folder):  # Canvas calls a later upload of engine.py engine-1.py
            if (first := re.sub(r"-\d+\.py$", ".py", file)) not in folder:
                folder[first] = folder.pop(file)
    return students, others


def _can_hold_work(name: str, entry: Entry) -> bool:
    """Other archives count too, so that whoever handed one in is not overlooked."""
    return _is_folder(entry) or name.lower().endswith((".zip", ".rar", ".7z", ".tar", ".gz"))


def _is_folder(entry: Entry) -> bool:
    return isinstance(entry, dict) or (isinstance(entry, Path) and entry.is_dir())


def list_members(entry: Entry) -> Folder:
    """List a folder or a zip."""
    if isinstance(entry, dict):
        return entry
    if isinstance(entry, Path) and entry.is_dir():
        return _as_tree((path.name, path) for path in entry.iterdir())
    if len(content := b"" if isinstance(entry, Path) else _read(entry, LARGEST_ZIP)) > LARGEST_ZIP:
        raise ValueError(f"it is over the limit of {LARGEST_ZIP:,} bytes")
    archive = zipfile.ZipFile(entry if isinstance(entry, Path) else io.BytesIO(content))
    return _as_tree((_name(x), functools.partial(archive.open, x)) for x in archive.infolist())


def _name(info: zipfile.ZipInfo) -> str:
    """Many programs write a zip's names in UTF-8 without saying so."""
    with contextlib.suppress(UnicodeError):
        return info.filename.encode("cp437").decode()
    return info.filename


def _as_tree(entries: Iterable[tuple[str, Entry]]) -> Folder:
    """Nest the entries by their paths, and leave out hidden ones, `..` among them."""
    tree: dict[str, Any] = {}
    for path, entry in entries:
        parts = re.split(r"[/\\]+", unicodedata.normalize("NFC", path))
        *folders, name = [x for x in parts[:-1] if x not in ("", ".")] + parts[-1:]
        if not any(x.startswith((".", "__MACOSX", "__pycache__")) for x in (*folders, name)):
            folder = functools.reduce(lambda parent, x: parent.setdefault(x, {}), folders, tree)
            folder |= {name: entry} if name else {}
    return tree


def _read(entry: Any, limit: int) -> bytes:
    with entry.open("rb") if isinstance(entry, Path) else entry() as file:
        return bytes(file.read(limit + 1))


def copy(members: Folder, target: Path, depth: int = 3) -> None:
    """Copy the files at the top, and any package of the student's own."""
    if len(members) > MOST_FILES:
        raise ValueError(f"a folder has {len(members):,} files, and the limit is {MOST_FILES}")
    for name, member in members.items():
        if _is_folder(member):
            if depth and name.isidentifier() and "__init__.py" in (inner := list_members(member)):
                (target / name).mkdir()
                copy(inner, target / name, depth - 1)
        elif ":" not in name:  # on Windows, such a name could lead to another drive
            if len(content := _read(member, LARGEST_FILE)) <= LARGEST_FILE:
                (target / name).write_bytes(content)
            elif name.endswith(".py"):
                raise ValueError(f"{name} is over the limit of {LARGEST_FILE:,} bytes")
