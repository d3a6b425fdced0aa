"""Every op, as calls that run on both minigrad and PyTorch, with shapes drawn by Hypothesis.

The finite-difference, PyTorch and `explain` tests all go through this one list. Each case is a
function of Hypothesis's `draw` that returns `f(library, *tensors)` and the operands' shapes.
"""

import math
import warnings

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import special

CASES = {}
# The cases that suit operands of any one shape, with the number of operands. sized.py times these.
ANY_SHAPE = {}
POSITIVE, SIGNED = (lambda x: x), (lambda x: x * np.where(x * 1e4 % 2 < 1, 1, -1))


def example(data, name):
    """Draw one call of a case: its function, and float64 operands away from 0 and from ties."""
    build, domain = CASES[name]
    f, *shapes = build(data.draw)
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    return f, [np.asarray(domain(rng.uniform(0.2, 1.4, shape))) for shape in shapes]


def case(build, name=None, domain=SIGNED):
    CASES[name or build.__name__] = build, domain
    return build


def shapes(min_dims=0, min_side=0):
    return arrays.array_shapes(min_dims=min_dims, max_dims=3, min_side=min_side, max_side=3)


def dims(shape):
    return st.integers(-max(len(shape), 1), max(len(shape), 1) - 1)


def integers(draw, shape, stop, start=0):
    return draw(arrays.arrays(np.int64, shape, elements=st.integers(start, stop - 1)))


def elementwise(name, f, operands=1, domain=SIGNED):
    drawn = arrays.mutually_broadcastable_shapes(
        num_shapes=operands, max_dims=3, min_side=0, max_side=3
    )
    case(lambda draw: (f, *draw(drawn).input_shapes), name, domain)
    ANY_SHAPE[name] = f, operands


def function(name):
    return lambda T, *xs: getattr(T if hasattr(T, name) else T.nn.functional, name)(*xs)


for name in ["neg", "abs", "exp", "expm1", "sin", "cos", "tan", "tanh", "sigmoid", "sign", "floor"]:
    elementwise(name, function(name))
for name in ["round", "square", "clone", "relu", "leaky_relu", "elu", "gelu", "silu", "softplus"]:
    elementwise(name, function(name))
for name in ["asin", "acos"]:
    elementwise(name, lambda T, x, name=name: getattr(T, name)(x / 2))
for name in ["atan", "sinh", "cosh"]:
    elementwise(name, function(name))
elementwise("logaddexp", function("logaddexp"), 2)


def by_numpy(name):
    """Make a case for a function that only NumPy or SciPy names, and that keeps our graph."""

    def f(T, *xs):
        if T.__name__ == "minigrad":
            return getattr(np if hasattr(np, name) else special, name)(*xs)
        return getattr(T if hasattr(T, name) else T.special, name)(*xs)

    return f


for name in ["arcsinh", "trunc", "exp2", "sinc", "deg2rad", "expit", "erf", "erfc"]:
    elementwise(f"np {name}", by_numpy(name))
for name in ["gammaln", "digamma"]:
    elementwise(f"np {name}", by_numpy(name), domain=POSITIVE)
for name in ["hypot", "fmod", "fmax", "logaddexp2"]:
    elementwise(f"np {name}", by_numpy(name), 2)
elementwise("np arccosh", lambda T, x: by_numpy("arccosh")(T, x * x + 1.1))
elementwise("np arctanh", lambda T, x: by_numpy("arctanh")(T, x / 2))
elementwise("np logit", lambda T, x: by_numpy("logit")(T, x / 2), domain=POSITIVE)
elementwise("np square", lambda T, x: np.square(x) if T.__name__ == "minigrad" else x * x)
elementwise(
    "np cbrt", lambda T, x: np.cbrt(x) if T.__name__ == "minigrad" else x ** (1 / 3), 1, POSITIVE
)
elementwise("atan2", function("atan2"), 2)
elementwise("atan2 and a number", lambda T, x: x.atan2(x.new_ones(())) + x.new_zeros(x.shape))
elementwise("ceil", lambda T, x: x.ceil() * x)
for name in ["log2", "rsqrt", "log", "log10", "log1p", "sqrt"]:
    elementwise(name, function(name), domain=POSITIVE)
for name in ["add", "sub", "mul", "div", "maximum", "minimum", "max", "min"]:
    elementwise(f"{name} of two", function(name), 2)
elementwise("pow", function("pow"), 2, POSITIVE)
elementwise("number powers", lambda T, x: x**3 + x**-2 + x**0 + x**1 + 2**x)
elementwise("number operands", lambda T, x: (1 - x) * 2 + 3 / x - (x + -1) / 4)
elementwise("alpha", lambda T, x, y: x.add(y, alpha=2).sub(y * y, alpha=0.5), 2)
elementwise("addcmul", lambda T, x, y, z: T.addcmul(x, y, z, value=-2), 3)
elementwise("addcdiv", lambda T, x, y, z: T.addcdiv(x, y, z, value=0.5), 3)
elementwise("lerp", lambda T, x, y, z: T.lerp(x, y, z) + x.lerp(y, 0.9), 3)
elementwise("remainder", lambda T, x, y: x % y, 2)
elementwise("floor division", lambda T, x, y: T.div(x, y, rounding_mode="floor") * x, 2)
elementwise("clamp", lambda T, x: x.clamp(-0.5, 0.9) + x.clamp(min=0.3) * x.clamp(max=0.6))
elementwise("clamp by tensors", lambda T, x, low, high: x.clamp(min=low).clamp(max=high), 3)
elementwise("where", lambda T, x, y, z: T.where(z > 0, x, y) * z, 3)
elementwise("masked_fill", lambda T, x: x.masked_fill(x > 0.5, 2.0))
elementwise("cast", lambda T, x: x * x.sign().float())  # float32 is too coarse for a slope of 1
elementwise("tanh gelu", lambda T, x: T.nn.functional.gelu(x, approximate="tanh"))
elementwise("sharp softplus", lambda T, x: T.nn.functional.softplus(x, 3, 2))


def reduction(name, several=True, min_side=0, **options):
    def build(draw):
        shape, keepdim = draw(shapes(min_side=min_side)), draw(st.booleans())
        dim = draw(
            arrays.valid_tuple_axes(len(shape), min_size=1) if several and shape else dims(shape)
        )
        return lambda T, x: getattr(x, name)(dim=dim, keepdim=keepdim, **options), shape

    label = name + "".join(f" {key}={value}" for key, value in options.items())
    case(build, label)
    ANY_SHAPE[label] = lambda T, x: getattr(x, name)(dim=-1, **options), 1
    if name != "logsumexp":
        f = lambda T, x: getattr(x, name)(**options)  # noqa: E731
        case(lambda draw: (f, draw(shapes(min_side=min_side))), f"{label} of all")
        ANY_SHAPE[f"{label} of all"] = f, 1


reduction("sum")
reduction("prod", several=False)
reduction("norm", p=2)
reduction("norm", p=1)
reduction("norm", p=3)
reduction("norm", min_side=1, p=math.inf)
reduction("logsumexp", min_side=1)
for name in ["mean", "amax", "amin"]:
    reduction(name, min_side=1)
for name in ["var", "std"]:
    reduction(name, min_side=1, correction=0)


def along_dim(name, f, min_dims=0, min_side=0):
    def build(draw):
        shape = draw(shapes(min_dims, min_side))
        dim = draw(dims(shape))
        return lambda T, x: f(T, x, dim), shape

    case(build, name)
    ANY_SHAPE[name] = lambda T, x: f(T, x, -1), 1


along_dim("softmax", lambda T, x, dim: x.softmax(dim))
along_dim("log_softmax", lambda T, x, dim: T.log_softmax(x, dim))
along_dim("cumsum", lambda T, x, dim: x.cumsum(dim))
along_dim("diff", lambda T, x, dim: x.diff(dim=dim).sum() * T.diff(x, 2, dim), 1, 2)
along_dim("cumprod", lambda T, x, dim: x.cumprod(dim))
along_dim("long cumprod", lambda T, x, dim: T.cumprod(T.cat([x, x * 0.9, x], dim), dim), 1, 1)
along_dim("swapaxes", lambda T, x, dim: T.swapaxes(x, dim, 0))
along_dim("narrow", lambda T, x, dim: x.narrow(dim, 1, 1) * T.narrow(x, dim, -2, 2), 1, 2)
along_dim(
    "repeat_interleave", lambda T, x, dim: x.repeat_interleave(2, dim).repeat_interleave(2), 1
)
along_dim("repeat each", lambda T, x, dim: x.repeat_interleave(T.arange(x.size(dim)), dim), 1, 1)
along_dim("unbiased var", lambda T, x, dim: x.var(dim) + x.std(dim) + x.var(), 1, 2)
along_dim("max", lambda T, x, dim: x.max(dim).values + x.max(), min_side=1)
along_dim("min", lambda T, x, dim: T.min(x, dim, keepdim=True)[0] + x.min(), min_side=1)
along_dim("topk", lambda T, x, dim: x.topk(2, dim)[0] * x.topk(1, dim, largest=False)[0], 1, 2)
elementwise("expand_as", lambda T, x, y: x.expand_as(x * y).type_as(y), 2)
along_dim("squeeze", lambda T, x, dim: x.squeeze(dim))
along_dim("unsqueeze", lambda T, x, dim: x.unsqueeze(dim))
along_dim("flatten", lambda T, x, dim: x.flatten(dim))
along_dim("transpose", lambda T, x, dim: x.transpose(0, dim))
along_dim("view", lambda T, x, dim: x.view(x.numel(), 1).view_as(x).squeeze())
along_dim("reshape", lambda T, x, dim: x.transpose(dim, -1).reshape(x.shape[::-1]))
along_dim("cat", lambda T, x, dim: T.cat([x, x * x, x], dim), min_dims=1)
along_dim("stack", lambda T, x, dim: T.stack([x, x.exp()], dim))
along_dim("split", lambda T, x, dim: x.split(2, dim)[-1], min_dims=1)
along_dim("unbind", lambda T, x, dim: x.unbind(dim)[-1], 1, 1)
along_dim("flip", lambda T, x, dim: x.flip(dim) * T.flip(x, dims=(0,)), 1)
along_dim("roll", lambda T, x, dim: x.roll(2, dim) * x.roll(-1) * x.roll((1, 1), (0, dim)), 1)
along_dim("repeat", lambda T, x, dim: x.repeat(2, *range(1, x.ndim + 1)))
along_dim(
    "sort",
    lambda T, x, dim: (
        x.sort(dim=dim, stable=True)[0] * 2
        + T.sort(x, dim=dim, descending=True, stable=True).values
    ),
)
along_dim("triangles", lambda T, x, dim: x.tril(dim) + 2 * x.triu(dim), 2)
along_dim("diag", lambda T, x, dim: x.flatten(1).diag(dim).diag(-dim), 3, 3)
along_dim("products", lambda T, x, dim: x.bmm(x.mT)[0].mv(x[0, :, 0]).outer(x[0, 0]), 3, 1)
along_dim("normalize", lambda T, x, dim: T.nn.functional.normalize(x, dim=dim), 1, 2)
along_dim(
    "meshgrid",
    lambda T, x, dim: T.mul(*T.meshgrid(x[0].flatten(), x.flatten()[:2], indexing="xy")),
    1,
    1,
)
along_dim(
    "quantile",
    lambda T, x, dim: (
        x.quantile(0.3, dim, True) + x.quantile(T.tensor([0.5, 0.75]).to(x.dtype)).sum()
    ),
    1,
    1,
)
elementwise("masked_fill_", lambda T, x: (x * x).masked_fill_(x > 0.5, 2.0))
along_dim("scatter", lambda T, x, dim: x.scatter(dim, x.argsort(dim=dim, stable=True), x * x), 1)
along_dim("chunk", lambda T, x, dim: x.chunk(2, dim)[0], min_dims=1)


@case
def permute(draw):
    shape = draw(shapes())
    order = draw(st.permutations(range(len(shape))))
    return lambda T, x: x.permute(order), shape


@case
def expand(draw):
    drawn = draw(
        arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3)
    )
    return lambda T, x: x.expand(drawn.result_shape), drawn.input_shapes[0]


@case
def matmul(draw):
    signature = np.matmul.signature
    drawn = arrays.mutually_broadcastable_shapes(
        signature=signature, max_dims=2, min_side=0, max_side=3
    )
    return lambda T, a, b: a @ b, *draw(drawn).input_shapes


@case
def mm_and_dot(draw):
    n, m = draw(st.integers(0, 3)), draw(st.integers(0, 3))
    return lambda T, a, v: a.mm(a.t()).T * v.dot(v), (n, m), (m,)


@case
def tensordot(draw):
    dims = draw(st.sampled_from([0, 1, ([2, 0], [0, 1])]))
    return lambda T, a, b: T.tensordot(a, b, dims), (2, 1, 3), (3, 2)


def far_from_singular(T, x):
    """Make the matrices positive definite, with eigenvalues apart. They are not symmetric."""
    n = x.shape[-1]
    return x / (2 * n) + T.diag(T.linspace(1, 2 * n, n, dtype=x.dtype))


MATRIX_CASES = {
    "inv": lambda T, a: T.linalg.inv(a),
    "det": lambda T, a: T.linalg.det(a / a.shape[-1]),
    "slogdet": lambda T, a: T.mul(*T.linalg.slogdet(-a)),
    "solve": lambda T, a: T.linalg.solve(a, a[..., 0].sin()) + T.linalg.solve(a, a.cos())[..., 0],
    "cholesky": lambda T, a: (
        T.linalg.cholesky(a + a.mT) * 2 + T.linalg.cholesky(a @ a.mT, upper=True)
    ),
    # An eigenvector's sign is arbitrary, so square it.
    "eigh": lambda T, a: (found := T.linalg.eigh(a + a.mT))[1] ** 2 * found.eigenvalues[..., None],
}
for name, f in MATRIX_CASES.items():

    def build(draw, f=f):
        batch, n = draw(st.sampled_from([(), (2,)])), draw(st.integers(1, 3))
        return lambda T, x: f(T, far_from_singular(T, x)), (*batch, n, n)

    case(build, name)


@case
def linear(draw):
    shape, outputs = draw(shapes(min_dims=1)), draw(st.integers(0, 3))
    return function("linear"), shape, (outputs, shape[-1]), *[(outputs,)] * draw(st.booleans())


@case
def gather(draw):
    shape = draw(shapes(min_side=1))
    dim = draw(dims(shape))
    index = integers(draw, shape, shape[dim] if shape else 1)
    return lambda T, x: x.gather(dim, T.tensor(index)), shape


def any_index(draw, shape, repeats=True):
    """Mix integers, slices, None, dots, and integer or boolean arrays."""
    key, picked = [], draw(st.integers(1, 3 if repeats else min(filter(None, (*shape, 3)))))
    kinds = ["int", "slice", "new axis", draw(st.sampled_from(["array", "mask"]))]
    for length in shape[: draw(st.integers(0, len(shape)))]:
        kind = draw(st.sampled_from(kinds if length else ["slice"]))
        if kind == "int":
            key.append(draw(st.integers(-length, length - 1)))
        elif kind == "array" and not repeats:
            key.append(np.array(draw(st.permutations(range(length)))[:picked]))
        elif kind == "array":
            key.append(integers(draw, picked, length, -length))
        elif kind == "mask":
            key.append(draw(arrays.arrays(bool, length)))
            kinds.pop()
        else:
            start, stop = draw(st.none() | st.integers(-3, 3)), draw(st.none() | st.integers(-3, 3))
            key += [None] * (kind == "new axis") + [slice(start, stop, draw(st.integers(1, 2)))]
    key += [...] * draw(st.booleans())
    return lambda T: tuple(T.tensor(k) if isinstance(k, np.ndarray) else k for k in key)


@case
def index(draw):
    shape = draw(shapes())
    key = any_index(draw, shape)
    return lambda T, x: x[key(T)], shape


@case
def assign(draw):
    shape = draw(shapes())
    key = any_index(draw, shape, repeats=False)  # PyTorch counts an overwritten value as well

    def f(T, x, value):
        result = x * x
        result[key(T)] = value * x[key(T)].exp()
        return result

    return f, shape, ()


def loss(name, f):
    def build(draw):
        shape, how = draw(shapes(min_side=1)), draw(st.sampled_from(["mean", "sum", "none"]))
        return lambda T, x, y: f(T.nn.functional, x, y, reduction=how), shape, shape

    case(build, name)
    ANY_SHAPE[name] = lambda T, x, y: f(T.nn.functional, x, y, reduction="mean"), 2


loss("mse", lambda F, x, y, **how: F.mse_loss(x, y, **how))
loss("l1", lambda F, x, y, **how: F.l1_loss(x, y, **how))
loss("smooth l1", lambda F, x, y, **how: F.smooth_l1_loss(x, y, beta=0.7, **how))
loss("bce", lambda F, x, y, **how: F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), **how))
loss(
    "bce on logits", lambda F, x, y, **how: F.binary_cross_entropy_with_logits(x, y * y / 2, **how)
)


loss("kl", lambda F, x, y, **how: kl_divergence(F, x, y.sigmoid(), **how))
loss("kl of logs", lambda F, x, y, **how: kl_divergence(F, x, y, log_target=True, **how))
loss("kl by batch", lambda F, x, y, **how: kl_divergence(F, x, y.sigmoid(), reduction="batchmean"))


def kl_divergence(F, x, y, **options):
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of its own default
        return F.kl_div(x, y, **options)


@case
def pad(draw):
    mode = draw(st.sampled_from(["constant", "reflect", "replicate", "circular"]))
    value = draw(st.sampled_from([None, 2.5])) if mode == "constant" else None
    amounts = [draw(st.integers(-1, 2)) for _ in range(4)]
    return lambda T, x: T.nn.functional.pad(x, amounts, mode, value), (1, 3, 3)


@case
def categorical(draw):
    shape, by_logits = draw(shapes(min_dims=1, min_side=2)), draw(st.booleans())
    chosen = integers(draw, draw(st.sampled_from([(), (2,)])) + shape[:-1], shape[-1])

    def f(T, x):
        choice = T.distributions.Categorical(**{"logits": x} if by_logits else {"probs": x * x})
        return choice.log_prob(T.tensor(chosen)) + choice.entropy() * choice.probs[..., 0]

    return f, shape


@case
def multinomial(draw):
    counts = integers(draw, (2, 3), 3)
    kind = lambda T, x: T.distributions.multinomial.Multinomial(6, logits=x)  # noqa: E731
    return lambda T, x: kind(T, x).log_prob(T.tensor(counts).to(x.dtype)), (3,)


def normal(T, loc, scale, value):
    bell = T.distributions.Normal(loc, scale.exp())
    return bell.log_prob(value) + bell.entropy() * T.distributions.Normal(
        loc.new_ones(()), 2
    ).log_prob(loc)


elementwise("normal", normal, 3)


def with_weights(T, layer, dtype):
    rng = np.random.default_rng(0)
    shapes = {name: tuple(value.shape) for name, value in layer.to(dtype).state_dict().items()}
    layer.load_state_dict({k: T.tensor(rng.normal(size=shape)) for k, shape in shapes.items()})
    return layer.requires_grad_(False)


@case
def transposed_convolution(draw):
    options = 2, 2, (2, 1), draw(st.integers(1, 2)), (draw(st.integers(0, 1)), 0)
    layer = lambda T, x: with_weights(T, T.nn.ConvTranspose2d(*options), x.dtype)  # noqa: E731
    return lambda T, x: layer(T, x)(x) ** 2, (1, 2, 3, 2)


@case
def cells(draw):
    batch = draw(st.sampled_from([(), (2,)]))

    def f(T, x, h):
        rnn, gru, lstm = (
            with_weights(T, kind(2, 2), x.dtype)
            for kind in (T.nn.RNNCell, T.nn.GRUCell, T.nn.LSTMCell)
        )
        return T.cat(lstm(x, (rnn(x, h), gru(x, h))))

    return f, (*batch, 2), (*batch, 2)


def class_loss(name):
    def build(draw):
        shape = draw(shapes(min_dims=1, min_side=1))
        classes, samples = (shape[1], shape[:1] + shape[2:]) if shape[1:] else (shape[0], ())
        labels = integers(draw, samples, classes)
        options = {"reduction": draw(st.sampled_from(["mean", "sum", "none"]))}
        if name == "cross_entropy":
            options["label_smoothing"] = draw(st.sampled_from([0.0, 0.2]))
        if labels.size > 1 and draw(st.booleans()):
            labels.flat[0] = -100
        weights = [np.linspace(0.5, 2, classes)] * draw(st.booleans())
        return lambda T, x: getattr(T.nn.functional, name)(
            x, T.tensor(labels), *map(T.tensor, weights), **options
        ), shape

    case(build, name)


class_loss("cross_entropy")
class_loss("nll_loss")


@case
def soft_cross_entropy(draw):
    shape = draw(shapes(min_dims=2, min_side=1))
    return lambda T, x, y: T.nn.functional.cross_entropy(x, y.softmax(1)), shape, shape


@case
def layer_norm(draw):
    shape = draw(shapes(min_dims=1, min_side=2))
    last = shape[draw(st.integers(0, len(shape) - 1)) :]
    return lambda T, x, w, b: T.nn.functional.layer_norm(x, last, w, b, 0.1), shape, last, last


@case
def batch_norm(draw):
    shape = draw(shapes(min_dims=2, min_side=2))
    f = lambda T, x, w, b: T.nn.functional.batch_norm(x, None, None, w, b, True, eps=0.1)  # noqa: E731
    return f, shape, shape[1:2], shape[1:2]


@case
def batch_norm_in_eval_mode(draw):
    shape = draw(shapes(min_dims=2, min_side=1))

    def f(T, x, w, b):
        mean = T.linspace(-1, 1, shape[1], dtype=x.dtype)
        return T.nn.functional.batch_norm(x, mean, mean + 2, w, b)

    return f, shape, shape[1:2], shape[1:2]


@case
def embedding(draw):
    indices = integers(draw, draw(shapes()), 3)
    return lambda T, table: T.nn.functional.embedding(T.tensor(indices), table), (3, 2)


@case
def many_pieces(draw):
    return lambda T, x: T.stack(x.unbind(1)[::-1]) * T.cat(x.split(1, 1)[::-1], 1).T, (1, 18)


@case
def einsum(draw):
    sizes = {letter: draw(st.integers(1, 3)) for letter in "ijK"}
    terms = draw(st.lists(st.text("ijK", max_size=3), min_size=1, max_size=3))
    wanted = "".join(draw(st.permutations(sorted(set("".join(terms))))))[: draw(st.integers(0, 3))]
    batches = [draw(st.sampled_from([None, (), (2,), (1,), (2, 1)])) for _ in terms]
    left = ",".join("..." * (batch is not None) + term for batch, term in zip(batches, terms))
    right = draw(st.sampled_from(["", f" -> {wanted}", f"->{wanted}..."]))
    operands = [(*(batch or ()), *map(sizes.get, term)) for batch, term in zip(batches, terms)]
    return lambda T, *xs: T.einsum(left + right, *xs), *operands


def convolution(axes):
    def build(draw):
        def sizes(least, most):
            return tuple(draw(st.integers(least, most)) for _ in range(axes))

        groups, kernel, dilation = draw(st.integers(1, 2)), sizes(1, 2), sizes(1, 2)
        steps = sizes(1, 2), sizes(0, 1), dilation, groups
        x, w = (
            (*draw(st.sampled_from([(), (1,), (2,)])), 2, *sizes(3, 4)),
            (2, 2 // groups, *kernel),
        )
        return lambda T, *xs: function(f"conv{axes}d")(T, *xs, *steps), x, w, (2,)

    case(build, f"conv{axes}d")


convolution(1)
convolution(2)


def pooling(name):
    def build(draw):
        settings = (
            (draw(st.integers(2, 3)), 2),
            draw(st.none() | st.integers(1, 2)),
            draw(st.integers(0, 1)),
        )
        settings = settings[:1] if "adaptive" in name else settings
        return lambda T, x: function(name)(T, x, *settings), (1, 2, draw(st.integers(3, 4)), 3)

    case(build, name)


for name in ["max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"]:
    pooling(name)


@case
def attention(draw):
    seen = draw(arrays.arrays(bool, (2, 3)))
    kind, scale = (
        draw(st.sampled_from(["all", "causal", "bool", "float"])),
        draw(st.sampled_from([None, 2])),
    )
    mask = {"bool": seen, "float": np.where(seen, 0.5, -np.inf)}.get(kind)

    def f(T, *xs):
        given = (
            None
            if mask is None
            else T.tensor(mask)
            if kind == "bool"
            else T.tensor(mask).to(xs[0].dtype)
        )
        attend = T.nn.functional.scaled_dot_product_attention
        return attend(*xs, given, is_causal=kind == "causal", scale=scale)

    return f, (2, 2, 2), (2, 3, 2), (3, 1)


@case
def lstm(draw):
    steps, batch, hidden = (draw(st.integers(1, 2)) for _ in range(3))

    def f(T, x, h, c):
        outputs, (_, memory) = with_weights(T, T.nn.LSTM(2, hidden), x.dtype)(x, (h, c))
        return T.cat([outputs, memory])

    return f, (steps, batch, 2), (1, batch, hidden), (1, batch, hidden)
