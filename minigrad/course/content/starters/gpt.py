"""Step 13: a GPT, on your own engine.

python gpt.py            learns to sort five digits, and draws its attention
python gpt.py FILE.txt   learns from a text, and writes some more
"""

import sys

import numpy as np
from attention import block, norm, row_softmax  # noqa: F401
from engine import ancestors
from layers import softmax  # noqa: F401
from optimizers import Adam, compute_gradient  # noqa: F401
from tokens import embed, next_token_loss, next_token_pairs  # noqa: F401


def make_gpt(vocabulary, context, width, rng):
    """Return a list of eight arrays, of random numbers around 0 with a spread of 0.1:

    token_table      (vocabulary, width)
    position_table   (context, width)
    wq, wk, wv       (width, width) each
    w1, w2           (width, 4 * width) and (4 * width, width)
    head             (width, vocabulary)
    """
    raise NotImplementedError


def gpt(tokens, weights):
    """Return a Node of shape (batch, length, vocabulary), with the scores for each next token.

    tokens has ints, in (batch, length). length may be less than the context. weights is a list as
    from make_gpt, of arrays or of Nodes.
    """
    raise NotImplementedError


def choose(scores, rng=None):
    """Return an array with one token for each row of the plain array `scores`.

    With no rng, take the highest score. With one, draw from the row's softmax.
    """
    raise NotImplementedError


def generate(tokens, weights, count, rng=None):
    """Return the array `tokens`, of shape (batch, length), with `count` more columns."""
    raise NotImplementedError


def train_gpt(weights, batches):
    """Take one step of Adam, with lr=0.01, for each batch. That changes the weights in place.

    A batch is an array of tokens, with a row for each sequence.
    """
    raise NotImplementedError


if __name__ == "__main__":
    from minigrad import course

    rng = np.random.default_rng(0)
    if len(sys.argv) == 1:
        weights = make_gpt(10, 9, 16, rng)
        train_gpt(weights, [course.sorting_rows(rng) for _ in range(600)])
        rows = course.sorting_rows(rng, 500)
        written = generate(rows[:, :5], weights, 5)
        for row in written[:5]:
            print(*row[:5], "->", *row[5:])
        print(f"{np.mean((written == rows).all(axis=1)):.1%} of 500 new rows are sorted right.")

        example = generate(np.array([[6, 2, 9, 0, 4]]), weights, 4)
        graph = ancestors(gpt(example, weights))
        shares = next(node.value[0] for node in graph if node.op is row_softmax)
        course.draw_attention(shares, example[0], "attention.svg")
        print("Open attention.svg in a browser.")
    else:
        context, width, steps = 32, 48, 2000  # more of each writes better, and takes longer
        alphabet, text = course.read_text(sys.argv[1])
        weights = make_gpt(len(alphabet), context, width, rng)
        train_gpt(weights, course.text_batches(text, context + 1, steps, rng))
        written = generate(text[None, :context], weights, 600, rng)
        sys.stdout.reconfigure(errors="replace")  # for characters that the terminal lacks
        print("".join(alphabet[token] for token in written[0]))
