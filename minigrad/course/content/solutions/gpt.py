import numpy as np
from attention import block, norm
from layers import softmax
from optimizers import Adam, compute_gradient
from tokens import embed, next_token_loss, next_token_pairs


def make_gpt(vocabulary, context, width, rng):
    tables = [(vocabulary, width), (context, width)]
    for_block = [(width, width)] * 3 + [(width, 4 * width), (4 * width, width)]
    return [0.1 * rng.normal(size=shape) for shape in [*tables, *for_block, (width, vocabulary)]]


def gpt(tokens, weights):
    token_table, position_table, *block_weights, head = weights
    positions = np.arange(tokens.shape[1])
    x = embed(token_table, tokens) + embed(position_table, positions)
    return norm(block(x, *block_weights)) @ head


def choose(scores, rng=None):
    if rng is None:
        return scores.argmax(axis=1)
    return np.array([rng.choice(len(p), p=p) for p in softmax(scores)])


def generate(tokens, weights, count, rng=None):
    context = len(weights[1])
    for _ in range(count):
        scores = gpt(tokens[:, -context:], weights).value[:, -1]
        tokens = np.column_stack([tokens, choose(scores, rng)])
    return tokens


def train_gpt(weights, batches):
    optimizer = Adam(weights, lr=0.01)
    for sequences in batches:
        inputs, targets = next_token_pairs(sequences)

        def loss(nodes, inputs=inputs, targets=targets):
            return next_token_loss(gpt(inputs, nodes), targets)

        optimizer.step(compute_gradient(loss, weights))
