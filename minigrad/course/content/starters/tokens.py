"""Step 11: from tokens to vectors, and the loss for predicting the next token."""

import numpy as np  # noqa: F401
from engine import Op
from layers import cross_entropy  # noqa: F401


def embed(table, tokens):
    """Return a Node with the table's row for each token: table[tokens].

    table is an operand, of shape (vocabulary, width). tokens is a plain array of ints, of any
    shape.
    """
    raise NotImplementedError


def next_token_pairs(sequences):
    """Split an array of shape (batch, length + 1) into (inputs, targets), each (batch, length).

    Each target is the token that comes after the input at the same place.
    """
    raise NotImplementedError


# From (batch, length, vocabulary) to (batch * length, vocabulary). Replace the ...
as_rows = Op("as_rows", lambda x: x.reshape(-1, x.shape[-1]), [lambda g, out, x: ...])


def next_token_loss(scores, targets):
    """Return the mean cross-entropy over every position of every sequence, as a Node.

    scores is a Node of shape (batch, length, vocabulary). targets has ints, in (batch, length).
    """
    raise NotImplementedError
