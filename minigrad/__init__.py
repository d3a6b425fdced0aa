"""A small autodiff library on NumPy, with PyTorch's names, that shows its work."""

import importlib
import math
from typing import TYPE_CHECKING, Any

from minigrad import autograd, datasets, distributions, linalg, nn, optim, testing, utils
from minigrad.autograd.own_ops import CheckedOp as Op
from minigrad.autograd.transforms import compute_gradient, grad, hessian, jacobian, value_and_grad
from minigrad.checks import calls
from minigrad.checks.calls import preserve_format
from minigrad.compat import accelerator, backends, cuda
from minigrad.tensors import Tensor, dtypes, random
from minigrad.tensors.creation import *  # noqa: F403
from minigrad.tensors.dtypes import (
    device,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_device,
    set_default_dtype,
    uint8,
)
from minigrad.tensors.einsum import einsum
from minigrad.tensors.graph.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from minigrad.tensors.namespace import *  # noqa: F403
from minigrad.tensors.printing import set_printoptions
from minigrad.tensors.random import Generator, manual_seed

__version__ = "0.5.0"

float = float32
double = float64
int = int32
long = int64
bool = dtypes.boolean
e = math.e
inf = math.inf
nan = math.nan
pi = math.pi
Size: Any = tuple

# These bring in other packages, so they load on first use, and `import minigrad` stays quick.
_LOADED_ON_USE = {
    "save": "checkpoint",
    "load": "checkpoint",
    "fit": "training.fitting",
    "minimize": "training.minimizing",
    "troubleshoot": "troubleshooting.report",
    "play": "playground.hosts",
    "draw": "viz.draw.drawing",
    "walkthrough": "viz.walkthrough.assembly",
    "explain": "viz.explain.explanation",
    "diagnose": "viz.diagnose.diagnosis",
}
if TYPE_CHECKING:
    from minigrad import course, plot
    from minigrad.checkpoint import load, save
    from minigrad.playground.hosts import play
    from minigrad.training.fitting import fit
    from minigrad.training.minimizing import minimize
    from minigrad.troubleshooting.report import troubleshoot
    from minigrad.viz.diagnose.diagnosis import diagnose
    from minigrad.viz.draw.drawing import draw
    from minigrad.viz.explain.explanation import explain
    from minigrad.viz.walkthrough.assembly import walkthrough
else:

    def __getattr__(name: str) -> Any:
        if name in ("course", "estimators", "plot"):
            return importlib.import_module(f"minigrad.{name}")
        if name not in _LOADED_ON_USE:
            calls.refuse_name("minigrad", name)
        found = getattr(importlib.import_module(f"minigrad.{_LOADED_ON_USE[name]}"), name)
        return globals().setdefault(name, calls.public(found))

    def __dir__() -> list[str]:
        return __all__


# Written out, because a type checker cannot follow a list that is put together.
__all__ = [
    "FloatTensor", "Generator", "LongTensor", "Op", "Size", "Tensor", "abs", "accelerator", "acos",
    "add", "addcdiv", "addcmul", "all", "allclose", "amax", "amin", "any", "arange", "argmax",
    "argmin", "argsort", "as_tensor", "asin", "atan", "atan2", "autograd", "backends", "bmm",
    "bool", "cat", "ceil", "chunk", "clamp", "clip", "clone", "compute_gradient", "cos", "cosh",
    "course", "cuda", "cumprod", "cumsum", "datasets", "device", "diag", "diagnose", "diff",
    "distributions", "div", "dot", "double", "draw", "e", "einsum", "empty", "empty_like",
    "enable_grad", "eq", "equal", "exp", "explain", "expm1", "eye", "fit", "flatten", "flip",
    "float", "float32", "float64", "floor", "from_numpy", "full", "full_like", "gather", "ge",
    "get_default_dtype", "get_rng_state", "grad", "gt", "hessian", "histogram", "inf",
    "inference_mode", "int", "int8", "int16", "int32", "int64", "is_grad_enabled", "is_tensor",
    "isclose", "isfinite", "isinf", "isnan", "jacobian", "le", "lerp", "linalg", "linspace", "load",
    "log", "log1p", "log2", "log10", "log_softmax", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logsumexp", "long", "lt", "manual_seed", "masked_fill", "matmul",
    "max", "maximum", "mean", "meshgrid", "min", "minimize", "minimum", "mm", "mul", "multinomial",
    "multiply", "mv", "nan", "narrow", "ne", "neg", "nn", "no_grad", "nonzero", "norm", "normal",
    "numel", "ones", "ones_like", "optim", "outer", "permute", "pi", "play", "plot", "pow",
    "preserve_format", "prod", "quantile", "rand", "rand_like", "randint", "randn", "randn_like",
    "random", "randperm", "relu", "repeat_interleave", "reshape", "roll", "round", "rsqrt", "save",
    "scatter", "set_default_device", "set_default_dtype", "set_grad_enabled", "set_printoptions",
    "set_rng_state", "sigmoid", "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt", "square",
    "squeeze", "stack", "std", "sub", "sum", "swapaxes", "t", "tan", "tanh", "tensor", "tensordot",
    "testing", "topk", "transpose", "tril", "triu", "troubleshoot", "uint8", "unbind", "unique",
    "unsqueeze", "utils", "value_and_grad", "var", "walkthrough", "where", "zeros", "zeros_like",
]  # fmt: skip
calls.public_functions(globals(), set(__all__) - {"Op", "Size", "Tensor"})
