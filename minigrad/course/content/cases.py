"""Parts and cases: what the checker asks of each piece of the student's code.

A case is a few lines that a student could paste into their own file. The value of its last line is
compared with what our solution gives, unless the part has a judge. The cases come smallest first,
and their numbers are new every time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# A case that ends in these words is compared with finite differences, and not with our solution.
MEASURED = "# against finite differences"
LONG_CHAIN = "for _ in range(3000):"
MANY_FORKS = "for _ in range(50):  # 2**50 paths"
SECONDS = 4  # of processor time for one case, after which it counts as an endless loop

Shape: TypeAlias = tuple[int, ...]


def is_slow(case: str) -> bool:
    """With a mistake in the code, a case with a long loop could take for ever."""
    return "for _ in range" in case


class Draw:
    """Writes random numbers that are easy to check by hand, and random graphs."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def numbers(self, count: int) -> list[float]:
        """They differ, and none is 0, 1 or 2, at which a wrong formula is often right."""
        return [float(n) for n in self.rng.permutation(range(3, 10))[:count]]

    def array(self, *shape: int, scale: float = 1) -> str:
        count = int(np.prod(shape))
        values = self.rng.permutation(range(2, max(10, count + 2)))[:count] * scale
        return f"np.array({values.round(2).astype(float).reshape(shape).tolist()})"

    def signed(self, *shape: int) -> str:
        checkerboard = (-1) ** np.indices(shape).sum(0)
        return f"np.array({np.array(self.rng.integers(1, 10, shape) * checkerboard / 10).tolist()})"

    def targets(self, rows: int, classes: int) -> str:
        return f"np.array({np.eye(classes)[self.rng.integers(classes, size=rows)].tolist()})"

    def generator(self) -> str:
        return f"np.random.default_rng({self.rng.integers(1000)})"

    def rule(self, op: str, position: int, g: object, **inputs: object) -> str:
        """Write a case that calls one of an op's rules."""
        given = (f"np.array({x})" if isinstance(x, float) else x for x in (g, *inputs.values()))
        start = "".join(f"{name} = {value}\n" for name, value in zip(["g", *inputs], given))
        names = ", ".join(inputs)
        return f"{start}out = {op}.forward({names})\n{op}.rules[{position}](g, out, {names})"

    def gradients(self, body: str, x: Shape, y: Shape) -> str:
        """Write a case that finds the gradients of f(x, y), given the lines of f's body."""
        lines = "".join(f"    {line}\n" for line in body.splitlines())
        return (
            f"def f(x, y):\n{lines}\nx = Node({self.signed(*x)})\ny = Node({self.signed(*y)})\n"
            f"found = backpropagate(f(x, y))\nfound[x], found[y]  {MEASURED}"
        )

    def graphs(self, forms: Sequence[str], shapes: Sequence[Shape]) -> Iterator[str]:
        """Write 20 random graphs, from small to large. In a form, each {} stands for a node."""
        for size in np.repeat(range(2, 7), 4):
            names = ["x", "y"]
            unused = ["x", "y"]
            lines = []
            for name in "abcdef"[:size]:
                form = str(self.rng.choice(forms))
                operands = self.rng.choice(names, form.count("{}")).tolist()
                lines.append(f"{name} = {form.format(*operands)}")
                unused = [other for other in unused if other not in operands] + [name]
                names.append(name)
            result = unused.pop()
            for name in unused:
                result = f"add({result}, {name})"
            lines.append(f"return total({result})" if any(shapes) else f"return {result}")
            x, y = (shapes[i] for i in self.rng.integers(len(shapes), size=2))
            yield self.gradients("\n".join(lines), x, y)


class Wrong(NamedTuple):
    """A judge's verdict on a result that does not pass."""

    expected: str
    got: str
    mistake: str | None = None  # a key of mistakes.ADVICE
    is_near: bool = False  # a sound training run can miss by this much, so it gets another try


Cases: TypeAlias = Callable[[Draw], Iterator[str]]
Judge: TypeAlias = Callable[[Any, dict[str, Any]], Wrong | None]  # gets the result, and the names


class Part(NamedTuple):
    step: int
    name: str
    file: str
    hint: str
    cases: Cases
    judge: Judge | None = None
    seconds: float = SECONDS
    tolerance: float = 1e-6
    ours: tuple[str, ...] = ()  # later parts that this one calls, for which ours always stand in
    answer: Callable[[str], Any] | None = None  # to a case of a teacher's exercise
    # No other part builds on one that trains, and any one of its cases is enough to pass.
    trains: bool = False


def part(step: int, name: str, hint: str, **settings: Any) -> Callable[[Cases], Part]:
    """Make a Part from the function that writes its cases. `name` is as in "engine.Node"."""
    file, name = name.split(".")
    return lambda cases: Part(step, name, file, hint, cases, **settings)
