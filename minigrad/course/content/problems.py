"""The data that the student's networks learn from, and the marks that they must reach."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import minigrad

TRAINING_POINTS = 600
PASS_ACCURACY = 0.95
PASS_SORTED = 0.8
MOST_CHARACTERS = 5_000_000
FEWEST_CHARACTERS = 100
LARGEST_ALPHABET = 500


def spirals(rng: np.random.Generator, n: int = TRAINING_POINTS) -> tuple[Any, Any]:
    """Return fresh points on two spirals, and their classes, as NumPy arrays."""
    x, y = minigrad.datasets.spirals(n, seed=int(rng.integers(2**32)))
    return x.double().numpy(), y.numpy()


def sorting_rows(rng: np.random.Generator, n: int = 64) -> Any:
    """Return n rows of ten digits: five at random, and then the same five in order."""
    digits = rng.integers(10, size=(n, 5))
    return np.hstack([digits, np.sort(digits)])


def read_text(path: str | os.PathLike[str]) -> tuple[list[str], Any]:
    """Return a file's alphabet, and its text as an array of places in that alphabet.

    Only the first 5 million characters are read. Beyond the 500 commonest, characters are left out.
    """
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS)
    except UnicodeDecodeError:
        raise SystemExit(f"{path} is not UTF-8 text. Save it as plain text, in UTF-8.") from None
    except OSError as error:
        raise SystemExit(f"Cannot read {path}: {error.strerror}. Give a text file.") from None
    if len(text) < FEWEST_CHARACTERS:
        raise SystemExit(f"{path} has {len(text)} characters. Give at least {FEWEST_CHARACTERS}.")
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
    alphabet, counts = np.unique(codes, return_counts=True)
    alphabet = np.sort(alphabet[np.argsort(-counts, kind="stable")[:LARGEST_ALPHABET]])
    return list(map(chr, alphabet)), np.searchsorted(alphabet, codes[np.isin(codes, alphabet)])


def text_batches(text: Any, length: int, steps: int, rng: np.random.Generator) -> Iterator[Any]:
    """Yield `steps` batches, each of 16 pieces of the text that have this length."""
    for step in range(1, steps + 1):
        yield text[rng.integers(len(text) - length + 1, size=(16, 1)) + np.arange(length)]
        if step % 250 == 0:
            print(f"Step {step:,} of {steps:,}", flush=True)
