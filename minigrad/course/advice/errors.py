"""Explaining the errors that Python and NumPy commonly raise in a student's code."""

import linecache
import re
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.course.checking.running import is_numeric

_OP_OR_VALUE = (
    "If a gradient has to pass through this line, use one of your own ops. Only if none has to, "
    "take the Node's .value, which cuts the graph."
)
# The first pattern that is found in "TypeName: message" wins. {0} is the pattern's first group.
EXPLANATIONS = [
    (r"NoPicture", "no-pictures",
     "A check draws nothing, so a plot gives back only a stand-in, NoPicture. Put the lines that "
     'draw under `if __name__ == "__main__":`.'),
    (r"unhashable type: '\w*Node'", "unhashable-node",
     "A set or a dict needs to tell Nodes apart, and a class loses that if it defines __eq__ or is "
     "a plain @dataclass. Take that out."),
    (r"unhashable type: '([\w.]+)'", "unhashable",
     "A {0} cannot go into a set, or be the key of a dict. A Node can."),
    (r"'[<>]' not supported between instances of 'Node' and 'Node'", "nodes-compared",
     "Python does not know which of two Nodes comes first. To sort them, say what to compare: "
     "sorted(nodes, key=...)."),
    (r"AttributeError: 'NoneType' object has no attribute '(\w+)'", "none-used",
     "What stands before .{0} is None. A leaf's op is None, and so is the result of a function "
     "that ends without a `return`."),
    (r"'NoneType'", "none-used",
     "Something on this line is None. So is the result of a function that ends without a `return`, "
     "of a list's sort() or append(), and of get() for a key that a dict lacks."),
    (r"'Node' object has no attribute '(shape|ndim|size|argmax)'",
     "node-for-array", "A Node has no .{0}. Its array has, and that is its .value."),
    (r"'Node' object has no attribute '(m?T|sum|mean|max|reshape|transpose|swapaxes|copy|dot)'",
     "node-for-array", "A Node has no .{0}. " + _OP_OR_VALUE),
    (r"operand 'Node' does not support ufuncs", "numpy-on-node",
     "NumPy's functions do not work on a Node. For the graph to remember, compute with your own "
     "ops and operators. A square root is ** 0.5."),
    (r"unsupported operand type\(s\) for ([^:]+): .*'Node'|operand type for unary (.): 'Node'",
     "operator-on-node",
     "{0} does not work on this Node. " + _OP_OR_VALUE),
    (r"indices must be|used as indices|only integers|interpreted as an integer|only integer scalar",
     "not-an-index", "An index or a size must be a whole number, and this is something else."),
    (r"(?:type |not |instances of .*)'?Node\b|'Node' object is not (?:subscr|iter)|has no len.*Node"
     r"|matmul: .*\(has 0,", "node-for-array",
     "This needs an array or a list, and gets a Node or a single number. " + _OP_OR_VALUE),
    (r"'(Op|function)' object has no attribute '(value|parents|op|number)'", "not-called",
     "Only a Node has .{1}, and this is the {0} itself. It gives a Node when you call it, as in "
     "op(x)."),
    (r"'(?:numpy\.\w+|float|int|list|tuple)' object has no attribute '(value|parents|op|number)'",
     "array-for-node", "Only a Node has .{0}, and this is a plain array, number or list."),
    (r"'(?:int|float)' object has no attribute '(\w+)'", "number-for-array",
     "This is a plain Python number, which has no .{0}. np.asarray makes an array of it."),
    (r"'(?:numpy\.)?(list|tuple|set|dict|generator|ndarray|float64)' object has no "
     r"attribute '(\w+)'", "no-such-method",
     "This is of the type {0}, which has no .{1}."),
    (r"module '(\w+)' has no attribute '(\w+)'", "no-such-name",
     "{0} has nothing called {1}. Check the spelling."),
    (r"'([\w.]+)' object has no attribute '(\w+)'", "attribute-not-set",
     "This {0} has no .{1}. Check the spelling. If the class is yours, __init__ has to set "
     "self.{1}: a name without `self.` is gone when the method ends."),
    (r"UnboundLocalError: .*variable '(\w+)'", "used-before-set",
     "{0} is read before this function has given it a value. A name that is assigned anywhere in a "
     "function is that function's own, and starts empty on every call."),
    (r"NameError: name '(\w+)'", "unknown-name",
     "Python knows nothing called {0} here. Check the spelling, the function's parameters and the "
     "file's imports. In a method, the object's own things start with `self.`."),
    (r"No module named '(\w+)", "import-failed",
     "There is no module or file called {0} here. Check the spelling. The course needs only NumPy "
     "and minigrad, and its web page has no other packages."),
    (r"ImportError", "import-failed",
     "An import failed. Check its spelling, and that two files do not import each other."),
    (r"positional argument|keyword argument|multiple values for arg|takes (?:from|no|exactly)",
     "wrong-arguments",
     "This call's arguments do not match the function's parameters. Count both. f(values) passes a "
     "list as one argument, and f(*values) passes its items one by one."),
    (r"'([\w.]+)' object is not callable", "not-callable",
     "Round brackets call a function, and this is a {0}. To index, write [ ]. To multiply, write "
     "*. If a function was handed over, give its name alone: loss, and not loss(weights)."),
    (r"'([\w.]+)' object (?:is not subscriptable|does not support item)", "not-indexable",
     "A {0} has no items to pick with [ ]."),
    (r"(?:'([\w.]+)' object is not iterable|non-iterable ([\w.]+) object)", "not-iterable",
     "A loop, a * or an unpacking needs several things, and gets one {0}."),
    (r"iteration over a 0-d|len\(\) of unsized|has no len\(\)", "not-iterable",
     "This needs something with a length, and gets something without, such as a single number."),
    (r"values to unpack", "wrong-unpacking",
     "The names on the left do not match the number of things that they get."),
    (r"truth value of an array|only (?:length-1|size-1|0-dimensional) arrays", "array-for-number",
     "`if`, `and`, max() and the math module take one number, and this is a whole array. NumPy's "
     "functions, and comparisons such as x > 0, work on all its elements at once."),
    (r"setting an array element with a sequence", "sequence-for-number",
     "Something that is not one number, such as an array or a Node, is being stored as one."),
    (r"mismatch in its core dimension|not aligned", "product-shapes",
     "In a @ b, a needs as many columns as b has rows. Write down both shapes, and the shape that "
     "the result must have."),
    (r"could not be broadcast|could not broadcast|non-broadcastable|shape mismatch|remapped shapes"
     r"|array is not broadcastable|more dimensions than allowed", "shapes-differ",
     "Two shapes do not fit. NumPy lines them up at their right ends, where each pair of lengths "
     "must be equal, or one of them 1."),
    (r"cannot reshape", "reshape-size", "A reshape has to keep the number of elements."),
    (r"AxisError|same number of dimensions|ndim < 2|axes don't match", "no-such-axis",
     "The array has another number of axes than this line expects. Axes count from 0, the last is "
     "-1, and a sum takes its axis away unless you pass keepdims=True."),
    (r"Cannot interpret '\d+' as a data type", "sizes-not-a-tuple",
     "A shape is one argument, with brackets of its own: np.zeros((2, 3))."),
    (r"IndexError", "index-out-of-range",
     "An index is too large for what it picks from. Either the index is wrong, or that array or "
     "list is smaller than you meant it to be."),
    (r"KeyError", "missing-key",
     "The dict does not have this key yet. found.get(key, 0) gives 0 in that case."),
    (r"Cannot cast", "ints-for-floats",
     "Floats are being written into an array of ints. Make the array with floats."),
    (r"read-only", "read-only",
     "You write into an array that others share. `a = a + b` makes a new one, and `a += b` does "
     "not."),
    (r"changed size during iteration", "changed-in-loop",
     "You add to a set or a dict, or take from it, inside a loop over that same one."),
    (r"ufunc 'bitwise_xor'|for \^", "caret-for-power", "In Python a power is **, and not ^."),
    (r"can't multiply sequence|can only concatenate|operand type.*'(?:list|tuple)'",
     "list-for-array",
     "Arithmetic needs an array, and this is a list or a tuple."),
    (r"boolean (?:negative|subtract)", "bools-for-numbers",
     "NumPy does not subtract True and False. Multiply by 1.0 first, to make them numbers."),
    (r"Integers to negative integer powers", "ints-to-negative-power",
     "NumPy does not raise an array of ints to a negative power. Your own power does, since a Node "
     "holds floats."),
    (r"ZeroDivisionError", "divides-by-zero", "Something that you divide by is 0."),
    (r"RecursionError", "calls-itself",
     "A function calls itself without end. Look for the case in which it should stop, or for two "
     "things that are each defined by the other."),
]  # fmt: skip


def explanation(error: BaseException) -> tuple[str, str] | None:
    """Return a name for the error, and what it means."""
    for pattern, name, words in EXPLANATIONS:
        if found := re.search(pattern, f"{type(error).__name__}: {error}"):
            return name, words.format(*filter(None, found.groups()))
    return None


def variables(error: BaseException, folder: Path) -> str:
    """Say what each variable was, on the last of the student's lines that ran."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [
        (frame, line) for frame, line in frames if Path(frame.f_code.co_filename).parent == folder
    ]
    if not own or own[-1][0].f_code.co_name == "<module>":
        return ""
    frame, line = own[-1]
    words = re.findall(r"(?<![.\w])[A-Za-z_]\w*", linecache.getline(frame.f_code.co_filename, line))
    known = [word for word in dict.fromkeys(words) if word in frame.f_locals and word != "self"]
    return "\n".join(f"{word} is {_kind(frame.f_locals[word])}" for word in known[:6])


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    is_like_a_shape = type(value) is tuple and all(map(np.isscalar, value))
    if value is None or is_numeric(value) or is_like_a_shape:
        return str(value)
    if isinstance(value, list | tuple | set | dict):
        return f"a {type(value).__name__} of {len(value)}"
    array = getattr(value, "value", None)
    shape = f" of shape {array.shape}" if isinstance(array, np.ndarray) else ""
    return f"a {type(value).__name__}{shape}"
