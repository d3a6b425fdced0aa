import numpy as np
import pytest

import minigrad
from tests.helpers import assert_close, numbers
from tests.nn.test_images_and_sequences import SWEEPS

RNG = np.random.default_rng(0)
DATA = {
    "x": RNG.normal(size=(6, 4)),
    "cube": RNG.normal(size=(3, 4, 2)),
    "image": np.ones((2, 3, 2, 2)),
    "p": RNG.dirichlet(np.ones(4), 6),
    "labels": np.array([0, 3, 1, 1, 2, 0]),
    "w": np.array([0.5, 1, 2, 3]),
}
CALLS = [
    "Linear(4, 3); x", "Linear(2, 3, bias=False); cube", "ReLU(); x", "LeakyReLU(0.2); x",
    "ELU(0.5); x", "GELU(); x", "GELU('tanh'); x", "SiLU(); x", "Softplus(2, 1); x", "Tanh(); x",
    "Sigmoid(); x", "Softmax(0); x", "LogSoftmax(-1); cube", "Dropout(0); x", "Dropout(1); x",
    "Dropout2d(1); image",
    "Flatten(); cube", "Identity(7); x", "LayerNorm(4); x", "LayerNorm([4, 2], bias=False); cube",
    "LayerNorm(4, 0.1, False); x", "BatchNorm1d(4); x", "BatchNorm1d(4, momentum=None); cube",
    "BatchNorm1d(4, affine=False, track_running_stats=False); x", "Embedding(4, 2); labels",
    "Embedding(4, 2, padding_idx=-3); labels", "Sequential(Linear(4, 2), Tanh()); x",
    "MSELoss(); x, p", "L1Loss(reduction='sum'); x, p", "SmoothL1Loss(beta=0.5); x, p",
    "BCELoss(w); p, p.detach().round()", "BCEWithLogitsLoss(w, pos_weight=w); x, p.detach()",
    "NLLLoss(w, ignore_index=1); x, labels", "CrossEntropyLoss(); x, labels",
    "CrossEntropyLoss(w, ignore_index=0, label_smoothing=0.1); x, labels",
    "CrossEntropyLoss(w, reduction='none', label_smoothing=0.3); x, p",
    "KLDivLoss(reduction='batchmean'); x, p", "LazyLinear(3); cube", "LazyBatchNorm1d(0.1); x",
    "LazyConv2d(3, 2, groups=3); image", "LazyBatchNorm2d(affine=False); image",
]  # fmt: skip


def test_every_layer_is_compared():
    compared = {call.partition("(")[0] for call in CALLS}
    others = {"MLP", "Module", "ModuleList", "Parameter", "functional", "init", "utils"}
    others |= {"ModuleDict", "parameter"}
    assert set(minigrad.nn.__all__) - compared - SWEEPS.keys() == others


@pytest.mark.parametrize("call", CALLS)
def test_layer(torch, call):
    def run(T):
        data = {k: T.tensor(v, requires_grad=k not in ("labels", "w")) for k, v in DATA.items()}
        layer, inputs = (eval(part, vars(T.nn) | data) for part in f"{call},".split("; "))
        layer.double()
        if "Lazy" in call:
            layer(*inputs)
        for parameter in layer.parameters():
            parameter.data = T.tensor(np.random.default_rng(1).normal(size=parameter.shape))
        outputs = [layer(*inputs), layer(*inputs), layer.eval()(*inputs)]
        sum((out**3).sum() for out in outputs).backward()
        gradients = [t.grad for t in (*inputs, *layer.parameters()) if t.grad is not None]
        return list(layer.state_dict()), [*outputs, *gradients, *layer.state_dict().values()]

    (our_keys, ours), (their_keys, theirs) = run(minigrad), run(torch)
    assert our_keys == their_keys
    for found in zip(ours, theirs, strict=True):
        assert_close(*found, atol=1e-11)


@pytest.mark.parametrize(
    "call",
    [
        "kl_div(x.log_softmax(1), p, reduction='batchmean')",
        "kl_div(x.log_softmax(0), p.log(), reduction='none', log_target=True)",
        "kl_div(1 - x**2, p, reduction='sum')",  # the log of a density, which may be positive
        "conv_transpose2d(cube, x.view(3, 2, 2, 2))",
        "conv_transpose2d(x.view(1, 2, 3, 4), p.view(2, 2, 2, 3), x[0], (2, 3), 1, (1, 2), 2, 2)",
    ],
)
def test_function(torch, call):
    def run(T):
        data = {key: T.tensor(DATA[key], requires_grad=True) for key in ("x", "p", "cube")}
        output = eval(call, vars(T.nn.functional) | data)
        (output**2).sum().backward()
        return [output, *(x.grad for x in data.values() if x.grad is not None)]

    for found in zip(run(minigrad), run(torch), strict=True):
        assert_close(*found, atol=1e-11)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ones(2, 2, 2)", "needs a weight of shape"),
        ("ones(3, 1, 2, 2)", "expects 3 channels"),
        ("ones(2, 1, 2, 2), groups=3", "multiple of groups=3"),
        ("ones(2, 3, 2, 2), ones(1)", r"bias of shape \(3,\)"),
        ("ones(2, 1, 2, 2), output_padding=1", "smaller than the stride"),
        ("ones(2, 1, 2, 2), padding=2", "padding cuts off"),
    ],
)
def test_conv_transpose2d_refuses_what_pytorch_does(torch, arguments, message):
    call = f"nn.functional.conv_transpose2d(ones(2, 3, 3), {arguments})"
    with pytest.raises(RuntimeError):
        eval(call, {"nn": torch.nn, "ones": torch.ones})
    with pytest.raises(ValueError, match=message):
        eval(call, {"nn": minigrad.nn, "ones": minigrad.ones})


@pytest.mark.parametrize("given", ["p", "p.T", "scores", "scores.softmax(1)", "scores.sigmoid()"])
def test_kl_divergence_warns_of_an_input_that_is_no_logarithm(given):
    p = minigrad.tensor(DATA["p"])
    layer = minigrad.nn.Linear(4, 4)
    minigrad.nn.init.ones_(layer.bias)
    wrong = eval(given, {"p": p, "scores": layer(p)})
    with pytest.warns(UserWarning, match="takes log-probabilities"):
        minigrad.nn.KLDivLoss()(wrong, p.reshape(wrong.shape))


def test_clip_grad_value(torch):
    def run(T):
        weights = [T.zeros(5, requires_grad=True) for _ in range(3)]  # The last has no gradient.
        weights[0].grad = T.tensor([-3, 0.25, 2, np.inf, np.nan])
        weights[1].grad = T.full((5,), 0.375)
        T.nn.utils.clip_grad_value_(iter(weights), 0.5)
        T.nn.utils.clip_grad_value_(weights[1], clip_value=0.125)
        return T.cat([weights[0].grad, weights[1].grad])

    assert_close(run(minigrad), run(torch))
    with pytest.raises(ValueError, match="at least 0"):
        minigrad.nn.utils.clip_grad_value_(minigrad.ones(1), -1)
    with pytest.warns(UserWarning, match="clip_grad_value_ got no parameters"):
        minigrad.nn.utils.clip_grad_value_([], 1)


def test_a_whole_training_run(torch):
    x, y = (numbers(t) for t in minigrad.datasets.circles(240))

    def train(T, start):
        nn = T.nn
        model = nn.Sequential(
            nn.Linear(2, 16, bias=False), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 16),
            nn.LayerNorm(16), nn.ReLU(), nn.Linear(16, 2),
        ).double()  # fmt: skip
        if not start:
            start.update({key: numbers(value) for key, value in model.state_dict().items()})
        model.load_state_dict({key: T.tensor(value) for key, value in start.items()})
        optimizer = T.optim.AdamW(model.parameters(), lr=0.01)
        schedule = T.optim.lr_scheduler.CosineAnnealingLR(optimizer, 25)
        dataset = T.utils.data.TensorDataset(T.from_numpy(x).double(), T.from_numpy(y))
        losses = []
        for _ in range(25):
            for inputs, labels in T.utils.data.DataLoader(dataset, batch_size=32):
                optimizer.zero_grad()
                loss = nn.CrossEntropyLoss()(model(inputs), labels)
                loss.backward()
                norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                losses.append([loss.item(), norm.item()])
            schedule.step()
        return np.array(losses), *model.state_dict().values()

    start = {}
    ours, theirs = train(minigrad, start), train(torch, start)
    assert ours[0][-1, 0] < ours[0][0, 0] / 2
    for found in zip(ours, theirs, strict=True):
        assert_close(*found, atol=1e-12)
