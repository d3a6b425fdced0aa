import numpy as np
from engine import Op
from layers import cross_entropy


def embed(table, tokens):
    def rule(g, o, t):
        return np.eye(len(t))[tokens.ravel()].T @ g.reshape(-1, t.shape[1])

    return Op("look up", lambda t: np.take(t, tokens, 0), [rule])(table)


def next_token_pairs(sequences):
    return [np.delete(sequences, -1, 1), np.delete(sequences, 0, 1)]


as_rows = Op("rows", np.vstack, [lambda g, o, x: np.array(np.split(g, len(x)))])


def next_token_loss(scores, targets):
    rows = as_rows(scores)
    return cross_entropy(rows, np.arange(rows.value.shape[1]) == targets.reshape(-1, 1))
