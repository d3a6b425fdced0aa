import numpy as np
from engine import Op
from layers import cross_entropy


def embed(table, tokens):
    def rule(g, out, table):
        gradient = np.zeros(table.shape)
        np.add.at(gradient, tokens, g)
        return gradient

    return Op("embed", lambda table: table[tokens], [rule])(table)


def next_token_pairs(sequences):
    return sequences[:, :-1], sequences[:, 1:]


as_rows = Op(
    "as_rows", lambda x: x.reshape(-1, x.shape[-1]), [lambda g, out, x: g.reshape(x.shape)]
)


def next_token_loss(scores, targets):
    vocabulary = scores.value.shape[-1]
    one_hot = np.eye(vocabulary)[targets.ravel()]
    return cross_entropy(as_rows(scores), one_hot)
