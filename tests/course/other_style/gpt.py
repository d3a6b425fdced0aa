import attention
import numpy as np
import optimizers
import tokens as text


def make_gpt(vocabulary, context, width, rng):
    ins = vocabulary, context, width, width, width, width, 4 * width, width
    outs = width, width, width, width, width, 4 * width, width, vocabulary
    return [rng.uniform(-0.17, 0.17, shape) for shape in zip(ins, outs)]


def gpt(tokens, weights):
    where = np.broadcast_to(np.arange(tokens.shape[-1]), tokens.shape)
    h = text.embed(weights[1], where) + text.embed(weights[0], tokens)
    return attention.norm(attention.block(h, *weights[2:7])) @ weights[7]


def choose(scores, rng=None):
    return list(np.argmax(scores + (rng.gumbel(size=scores.shape) if rng else 0), -1))


def generate(tokens, weights, count, rng=None):
    if count == 0:
        return tokens
    last = gpt(tokens[:, -weights[1].shape[0] :], weights).value[:, -1, :]
    return generate(np.c_[tokens, choose(last, rng)], weights, count - 1, rng)


def train_gpt(weights, batches):
    adam = optimizers.Adam(weights, 0.01)
    for x, y in map(text.next_token_pairs, batches):

        def loss(w, x=x, y=y):
            return text.next_token_loss(gpt(x, w), y)

        adam.step(optimizers.compute_gradient(loss, adam.weights))
