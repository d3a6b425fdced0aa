import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import minigrad as mg
from tests.helpers import assert_close, gradients, leaf


def test_repr():
    w = mg.tensor([[1.0, 2.5], [3, 4]], requires_grad=True, name="w")
    assert repr(w) == "tensor([[1. , 2.5],\n        [3. , 4. ]], name='w', requires_grad=True)"
    assert repr(w.sum()) == "tensor(10.5, grad_fn=<sum>)"
    assert repr(mg.arange(2).double()) == "tensor([0., 1.], dtype=float64)"
    assert f"{w.mean():.1f} {mg.tensor(3)}" == "2.6 3"


def test_python_protocols():
    x = mg.arange(6).view(3, 2)
    assert (len(x), x.size(), x.size(-1), x.dim(), x.numel()) == (3, (3, 2), 2, 2, 6)
    assert [row.tolist() for row in x] == x.tolist() == [[0, 1], [2, 3], [4, 5]]
    assert 4 in x and 9 not in x
    assert ("abc"[x[1, 0]], int(x[2, 1]), float(x[0, 1]), bool(x[0, 0])) == ("c", 5, 1.0, False)
    assert x.to("cpu") is x.to(mg.device("cpu")) is x.long() is x
    assert mg.allclose(x / 3 * 3, x) and not x.equal(x.T)


def test_float32_survives_every_kind_of_operand():
    x = leaf([1, 2], np.float32)
    others = [0.1, 3, np.float64(2), np.sqrt(2.0), np.array([1.0, 2]), np.array([1, 2]), [1.5, 2],
              mg.arange(2), (x > 1) * 1.0, mg.tensor(2.0, dtype=mg.float64)]  # fmt: skip
    for other in others:
        assert (x * other).dtype == (other + x).dtype == (x**other).dtype == mg.float32
    (x * mg.ones(2, dtype=mg.float64)).sum().backward()
    assert x.grad.dtype == mg.float32


def test_float64_keeps_every_digit_of_plain_numbers():
    x = leaf(1)
    x.grad = 0.1
    assert (
        x.grad.item() == (x * 0.1).item() == (x * [0.1]).item() == x.data.fill_(0.1).item() == 0.1
    )


@pytest.mark.parametrize("kind", [np.array, pd.Series])
def test_an_array_on_the_left(kind):
    a = kind([2.0, 8.0])
    cases = [(lambda a, x: a - x, [-1, -1]), (lambda a, x: a / x, [-2, -2])]
    for f, expected in [*cases, (lambda a, x: a * x, [2, 8]), (lambda a, x: a + x, [1, 1])]:
        assert gradients(lambda x, f=f: f(a, x), [1, 2])[0].tolist() == expected
    assert gradients(lambda x: np.array(a) @ x, [1, 2])[0].tolist() == [2, 8]


@pytest.mark.parametrize(
    "f",
    [
        np.sin, np.square, np.sum, np.mean, np.max, np.std, np.var, np.prod, np.cumsum, np.ravel,
        np.transpose, np.linalg.norm, lambda x: np.dot(x, x.T), lambda x: np.clip(x, 0.5, 2.5),
        lambda x: np.where(x > 1, x, 0), lambda x: np.stack([x, x], 1), lambda x: np.flip(x, 1),
        lambda x: np.concatenate([x, np.ones((1, 2))]), lambda x: np.var(x, 0, ddof=1),
        lambda x: np.mean(x, axis=1, keepdims=True), lambda x: np.maximum(0, x),
    ],
)  # fmt: skip
def test_numpy_functions_keep_their_meaning_and_the_graph(f):
    array = np.array([[0.3, -1.2], [2.0, 3.0]])
    assert_close(f(leaf(array)), f(array))
    assert mg.autograd.gradcheck(f, leaf(array))


def add_into_array(x):
    total = np.zeros(2)
    total += x


@pytest.mark.parametrize("f", [np.asarray, np.cov, np.i0, mg.Tensor.numpy, add_into_array])
def test_numpy_cannot_cut_the_graph_silently(f):
    with pytest.raises((TypeError, RuntimeError), match="would cut"):
        f(leaf([2, 1]))


def test_numpy_functions_with_no_gradient_to_lose():
    assert np.argsort(leaf([2, 1])).tolist() == [1, 0]
    assert np.sort(mg.tensor([2, 1])).tolist() == [1, 2]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_values_and_gradient(duplicate):
    x = leaf([1, 2], name="x")
    (x * x).sum().backward()
    twin = duplicate(x)
    twin.data += 1
    twin.sum().backward()
    assert (twin.name, twin.tolist(), twin.grad.tolist()) == ("x", [2, 3], [3, 5])
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [2, 4])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: leaf([1], np.int64), "Only float tensors"),
        (lambda: mg.tensor(np.ones(2, np.float16)), "float16"),
        (lambda: mg.tensor([1j]), "complex"),
        (lambda: mg.tensor(["a"]), "Convert it to numbers"),
        (lambda: mg.zeros(2, device="cuda"), "CPU only"),
        (lambda: mg.ones(2).to("mps"), "CPU only"),
        (lambda: mg.Tensor(3), "ambiguous"),
        (lambda: mg.FloatTensor(mg.ones(4, 2).size()), r"ambiguous.* zeros\(\(4, 2\)\)"),
        (lambda: mg.LongTensor(np.int64(3)), "ambiguous"),
        (lambda: mg.arange(3) // 0, "cannot be divided by 0"),
        (lambda: 5 % mg.arange(3), "cannot be divided by 0"),
        (lambda: mg.ones(2)[mg.ones(2, dtype=mg.uint8)], "indices or a mask"),
        (lambda: mg.ones(2).topk(3), "top 3"),
        (lambda: leaf(1).backward(inputs=[]), "inputs is empty"),
        (lambda: mg.ones(2).item(), "not a single number"),
        (lambda: mg.ones(2) + mg.ones(3), r"add cannot take shape \(2,\) and \(3,\)"),
        (lambda: mg.ones(2, 3) @ mg.ones(2, 3), r"\(2, 3\) and \(2, 3\)"),
        (lambda: mg.ones(2).sum(1), "choose from -1 to 0"),
        (lambda: mg.ones(2, 3).T.view(6), "Use reshape"),
        (lambda: mg.ones(2)[mg.ones(1)], "Use .long"),
        (lambda: mg.ones(2).masked_fill(mg.ones(2), 0), "must be bool"),
        (lambda: mg.stack([mg.ones(2), mg.ones(3)]), "one shape"),
        (lambda: mg.multinomial(mg.tensor([-1.0, 2]), 1), "Apply softmax"),
        (lambda: mg.conv2d, "docs/pytorch.md"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(Exception, match=message):
        action()


def test_random_numbers_follow_the_seed_and_their_distribution():
    def draw():
        weights = mg.tensor([0.0, 1, 3])
        n = 20_000
        return mg.randn(n), mg.rand(n), mg.randint(2, 5, (n,)), mg.multinomial(weights, n, True)

    state = mg.get_rng_state()
    first = draw()
    for restart in (lambda: mg.manual_seed(0), lambda: mg.set_rng_state(state)):
        restart()
        assert all(map(mg.equal, first, draw()))
    assert_close([x.mean().item() for x in first], [0, 0.5, 3, 1.75], atol=0.02)
    assert_close([x.float().var().item() for x in first], [1, 1 / 12, 2 / 3, 3 / 16], rtol=0.04)
    assert sorted(mg.randperm(9).tolist()) == list(range(9))


@pytest.mark.parametrize("constructor", [mg.Tensor, mg.FloatTensor])
def test_constructors_keep_a_tensors_graph(constructor):
    assert_close(gradients(lambda x: constructor(x) * x, [1, 2])[0], [2, 4])


def test_older_spellings_of_sizes_and_types():
    assert (mg.Tensor(2, 3).shape, mg.LongTensor(2, 1).shape) == ((2, 3), (2, 1))
    assert mg.Tensor().shape == (0,) and mg.Tensor([2, 3]).tolist() == [2, 3]
    assert {f(size=(2, 3)).shape for f in (mg.zeros, mg.ones, mg.rand, mg.randn)} == {(2, 3)}
    assert mg.ones(1).type(mg.LongTensor).dtype == mg.int64
    assert mg.arange(1).type(mg.FloatTensor).dtype == mg.float32


def test_topk_puts_the_first_of_equals_first():
    x = mg.tensor([1, 3, 0, 3, 0], mg.uint8)
    assert x.topk(3).indices.tolist() == [1, 3, 0]
    assert x.topk(3, largest=False).indices.tolist() == [2, 4, 0]


def test_normal():
    x = mg.normal(mg.tensor([[-5.0, 5]]).expand(10_000, 2), 2)
    assert_close(mg.stack([x.mean(0), x.std(0)]), [[-5, 5], [2, 2]], atol=0.06)
    assert (x.dtype, mg.normal(0, 1, (2, 3)).shape) == (mg.float32, (2, 3))
    assert mg.normal(0, mg.arange(1, 4)).dtype == mg.float32


def test_matplotlib_reads_a_matrix_by_columns():
    counts, _, _ = Figure().subplots().hist(mg.rand(100, 3))
    assert counts.sum(1).tolist() == [100] * 3


def test_the_lines_that_open_a_pytorch_script():
    mg.cuda.manual_seed_all(0)
    x = mg.ones(2, 3, device="cuda" if mg.cuda.is_available() else "cpu").cpu()
    assert x.div_(4).clamp_(max=0.2).sum().allclose(1.2) and x.nelement() == 6
    with mg.inference_mode():
        assert not (leaf(1) * 2).requires_grad
        with mg.inference_mode(False):
            assert (leaf(1) * 2).requires_grad


def test_log10_is_exact_at_powers_of_ten():
    assert mg.tensor([1e3, 1e6], mg.float64).log10().tolist() == [3, 6]


def test_there_is_only_a_cpu():
    mg.set_default_device("cpu")
    mg.backends.cudnn.benchmark = False
    assert not (mg.accelerator.is_available() or mg.backends.mps.is_available())
    assert (mg.cuda.device_count(), mg.accelerator.current_accelerator()) == (0, None)
    assert mg.rand(2, generator=mg.random.manual_seed(3)).equal(
        mg.rand(2, generator=mg.Generator().manual_seed(3))
    )


def test_next_functions_lead_back_to_the_leaves():
    w = leaf(1)
    (product, _), (number, _) = (2 * w + 1).grad_fn.next_functions
    assert (repr(product), number) == ("<multiply>", None)
    assert product.next_functions[0][0].next_functions == ()


def test_assert_close():
    mg.testing.assert_close({"a": mg.ones(2), "b": 0.3}, {"b": 0.1 + 0.2, "a": mg.ones(2) + 1e-6})
    for other in (mg.ones(2) + 1e-4, mg.ones(1), mg.ones(2).double(), [mg.ones(2)] * 2):
        with pytest.raises(AssertionError):
            mg.testing.assert_close(mg.ones(2), other)


def test_detach_in_place_and_multiply():
    w = leaf([1, 2])
    hidden = mg.multiply(w, 2)
    before = hidden.multiply(hidden).sum()
    assert hidden.detach_() is hidden and hidden.is_leaf and not hidden.requires_grad
    (before + (hidden * w).sum()).backward()
    assert w.grad.tolist() == [8 + 2, 16 + 4]


def test_print_options():
    x = mg.tensor([1e-5, 1234.5678] * 3)
    usual = repr(x)
    try:
        mg.set_printoptions(precision=1, sci_mode=False, threshold=3, edgeitems=1)
        assert repr(x) == "tensor([0.0, ..., 1234.6])"
        mg.set_printoptions(linewidth=200)
        assert repr(x) == "tensor([0.0, ..., 1234.6])"
        mg.set_printoptions(profile="full")
        assert "..." not in repr(mg.zeros(2000))
    finally:
        mg.set_printoptions(profile="default")
    assert repr(x) == usual
