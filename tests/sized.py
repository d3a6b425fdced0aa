"""Every op, layer, loss and optimizer at a lesson's sizes, for the benchmark and for the tests.

Most ops come straight from the catalog. `FEATURES[name](library, n)` returns a function that runs
the feature forwards and backwards, and returns what it found. The sizes grow with n.
"""

import numpy as np

from tests.catalog import ANY_SHAPE, CASES, MATRIX_CASES, SIGNED, far_from_singular

SMALL, LARGE = 4, 32
FEATURES = {}


def floats(T, *shape, domain=SIGNED, seed=0):
    return T.tensor(domain(np.random.default_rng(seed).uniform(0.2, 1.4, shape)).astype("float32"))


def integers(T, stop, *shape):
    return T.tensor(np.random.default_rng(0).integers(stop, size=shape))


def there_and_back(T, f, leaves):
    out = f()
    g = floats(T, *out.shape, seed=9).to(out.dtype)

    def run():
        for leaf in leaves:
            leaf.grad = None
        (out := f()).backward(g)
        return [out, *(leaf.grad for leaf in leaves if leaf.grad is not None)]

    return run


def block(n):
    return n, 2 * n, 4 * n


def table(n):
    return 8 * n, 16 * n


def images(n):
    return n, n, n, n // 2 + 12


def op(name, f, *shapes, given=lambda T, n: (), domain=SIGNED):
    """Each of `shapes` is a function of n. `given` makes the arguments that get no gradient."""

    def prepare(T, n):
        xs = [floats(T, *s(n), domain=domain, seed=i) for i, s in enumerate(shapes)]
        xs, constants = [x.requires_grad_() for x in xs], given(T, n)
        return there_and_back(T, lambda: f(T, *xs, *constants), xs)

    FEATURES[name] = prepare


for name, (f, operands) in ANY_SHAPE.items():
    op(name, f, *[block] * operands, domain=CASES[name][1])

op("repeat each", lambda T, x: x.repeat_interleave(T.arange(x.size(0)) % 3, 0), block)
op("x**2", lambda T, x: x**2, block)
op("x**3", lambda T, x: x**3, block)
op("x**0.5", lambda T, x: x**0.5, block, domain=abs)
op("topk of a long row", lambda T, x: x.topk(5)[0], lambda n: (2 * n, 128 * n))
op("softmax of ten", lambda T, x: x.softmax(1), lambda n: (8 * n * n, 10))
op("sum of columns", lambda T, x: x.sum(0), table)
op("permute", lambda T, x: x.permute(2, 0, 1).contiguous(), block)
op("expand", lambda T, x: x.expand(8, *x.shape), table)
op("a bias", lambda T, x, b: x + b, table, lambda n: table(n)[1:])
op("matmul", lambda T, a, b: a @ b.T, table, table)
op("batched matmul", lambda T, a, b: a @ b.mT, block, block)
op("mm_and_dot", lambda T, a, v: a.mm(a.t()) * v.dot(v), table, lambda n: (n * n,))
op("einsum", lambda T, a, b: T.einsum("bik,bjk->bij", a, b), block, block)
op("tensordot", lambda T, a, b: T.tensordot(a, b, ([1, 2], [1, 2])), block, block)
for name, f in MATRIX_CASES.items():
    op(name, lambda T, x, f=f: f(T, far_from_singular(T, x)), lambda n: (4, n, n))
op("many_pieces", lambda T, x: T.stack(x.unbind(0)[::-1]), block)
op("pad", lambda T, x: T.nn.functional.pad(x, (2, 2, 2, 2)), images)
op("reflecting pad", lambda T, x: T.nn.functional.pad(x, (2, 2, 2, 2), "reflect"), images)
op("gather", lambda T, x, i: x.gather(2, i), block, given=lambda T, n: [integers(T, n, *block(n))])
op("index", lambda T, x, i: x[i], table, given=lambda T, n: [integers(T, 8 * n, 8 * n)])
op("index by a mask", lambda T, x: x[x > 0], block)
op("categorical", lambda T, x: T.distributions.Categorical(logits=x).entropy(), table)
op(
    "multinomial",
    lambda T, x, counts: T.distributions.Multinomial(10**6, logits=x).log_prob(counts),
    table,
    given=lambda T, n: [integers(T, 3, *table(n)).float()],
)
op(
    "attention",
    lambda T, *xs: T.nn.functional.scaled_dot_product_attention(*xs, is_causal=True),
    *[lambda n: (n // 2, 4, 2 * n, n)] * 3,
)


def assign(T, x):
    result = x * x
    result[:, ::2] = x[:, 1::2]
    return result


op("assign", assign, block)


def layer(kind, arguments, shape, label="", case="", is_training=True, **options):
    """`case` names the catalog's case that this stands for."""

    def prepare(T, n):
        made = getattr(T.nn, kind)(*arguments(n), **options).train(is_training)
        x = integers(T, 16 * n, *shape(n)) if kind == "Embedding" else floats(T, *shape(n))
        for i, weights in enumerate(made.parameters()):
            weights.data = floats(T, *weights.shape, seed=i + 1) / weights[0].numel() ** 0.5
        leaves = [*made.parameters(), *([x.requires_grad_()] if x.is_floating_point() else [])]
        first = lambda out: out[0] if isinstance(out, tuple) else out  # noqa: E731
        return there_and_back(T, lambda: first(made(x)), leaves)

    FEATURES[f"{kind}, {label}" if label else kind] = prepare
    STANDS_FOR.add(case)


STANDS_FOR = set()
for kind in ["ReLU", "LeakyReLU", "ELU", "GELU", "SiLU", "Sigmoid", "Softplus", "Tanh", "Dropout"]:
    layer(kind, lambda n: (), table)
for kind in ["Identity", "Flatten", "Dropout2d"]:
    layer(kind, lambda n: (), images)
for kind in ["Softmax", "LogSoftmax"]:
    layer(kind, lambda n: (1,), table)
layer("Linear", lambda n: (16 * n, 8 * n), table, case="linear")
layer("Embedding", lambda n: (16 * n, 2 * n), lambda n: (2 * n, 2 * n), case="embedding")
layer("LayerNorm", lambda n: (4 * n,), block, case="layer_norm")
layer("BatchNorm1d", lambda n: (16 * n,), table, case="batch_norm")
layer("BatchNorm2d", lambda n: (n,), images)
layer("BatchNorm2d", lambda n: (n,), images, "eval", "batch_norm_in_eval_mode", is_training=False)
layer("Conv1d", lambda n: (2 * n, 2 * n, 5), block, case="conv1d")
layer("Conv2d", lambda n: (n, n, 3, 1, 1), images, case="conv2d")
layer("Conv2d", lambda n: (n, 2 * n, 3, 2, 1), images, "stride 2")
layer("Conv2d", lambda n: (n, 2 * n, 1), images, "1 × 1")
layer("Conv2d", lambda n: (n, n, 3, 1, 1, 1, n), images, "depthwise")
layer("Conv2d", lambda n: (3, n // 2, 5), lambda n: (n, 3, 32, 32), "first layer")
layer("ConvTranspose2d", lambda n: (n, n // 2, 4, 2, 1), images, case="transposed_convolution")
layer("MaxPool2d", lambda n: (2,), images, case="max_pool2d")
layer("MaxPool2d", lambda n: (3, 2, 1), images, "overlapping")
layer("AvgPool2d", lambda n: (2,), images, case="avg_pool2d")
layer("AdaptiveAvgPool2d", lambda n: (1,), images, "global")
layer("AdaptiveAvgPool2d", lambda n: (4,), images, case="adaptive_avg_pool2d")
for kind in ["RNN", "GRU", "LSTM"]:
    layer(kind, lambda n: (2 * n, 4 * n), lambda n: (n, n, 2 * n), case="lstm")
    layer(f"{kind}Cell", lambda n: (16 * n, 8 * n), table, case="cells")


def loss(kind, inputs, targets, label="", case="", shape=table, **options):
    """`inputs` and `targets` turn the scores into what the loss takes."""

    def prepare(T, n):
        x, criterion = inputs(floats(T, *shape(n))), getattr(T.nn, kind)(**options)
        y = targets(floats(T, *shape(n), seed=1))
        return there_and_back(T, lambda: criterion(x, y), [x.requires_grad_()])

    FEATURES[f"{kind}, {label}" if label else kind] = prepare
    STANDS_FOR.add(case)


same, classes, yes_or_no = (lambda x: x), (lambda x: x.argmax(1)), (lambda x: (x > 0).float())
logs, shares = (lambda x: x.log_softmax(1)), (lambda x: x.softmax(1))
for kind in ["MSELoss", "L1Loss", "SmoothL1Loss"]:
    loss(kind, same, same)
loss("BCELoss", lambda x: x.sigmoid(), yes_or_no)
loss("BCEWithLogitsLoss", same, yes_or_no)
loss("KLDivLoss", logs, shares, reduction="batchmean")
loss("NLLLoss", logs, classes, case="nll_loss")
loss("CrossEntropyLoss", same, classes, case="cross_entropy")
loss("CrossEntropyLoss", same, classes, "ten classes", shape=lambda n: (8 * n * n, 10))
loss("CrossEntropyLoss", same, classes, "label smoothing", label_smoothing=0.1)
loss("CrossEntropyLoss", same, lambda x: classes(x) % 4, "ignore_index", ignore_index=0)
loss("CrossEntropyLoss", same, shares, "probabilities", "soft_cross_entropy")


def with_gradients(T, n):
    weights = [floats(T, *shape).requires_grad_() for shape in [table(n), (8 * n,)] * 2]
    for w in weights:
        w.grad = floats(T, *w.shape, seed=1)
    return weights


def optimizer(kind, label="", **options):
    def prepare(T, n):
        stepper = getattr(T.optim, kind)(weights := with_gradients(T, n), lr=0.01, **options)
        gradients = [w.grad for w in weights]

        def run():
            for w, g in zip(weights, gradients):
                w.grad = g.clone()
            stepper.step()
            return weights

        return run

    FEATURES[f"{kind}, {label}" if label else kind] = prepare


for kind in ["SGD", "Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSprop"]:
    optimizer(kind)
optimizer("SGD", "momentum", momentum=0.9)


def clipping(T, n):
    weights, limit = with_gradients(T, n), [1.0]

    def run():
        limit[0] *= 0.999  # so that every call clips
        return [T.nn.utils.clip_grad_norm_(weights, limit[0]), *(w.grad for w in weights)]

    return run


FEATURES["clip_grad_norm_"] = clipping
