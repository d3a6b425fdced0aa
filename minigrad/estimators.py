"""MLPs for scikit-learn, with its names, defaults and meanings. They need scikit-learn."""

import copy
import functools
import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from minigrad import nn, optim
from minigrad.core.engine import Array
from minigrad.nn import functional as F
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import tensor
from minigrad.tensors.grad_mode import no_grad
from minigrad.tensors.random import private_context
from minigrad.training.epochs import Epochs
from minigrad.training.scores import Loss, Objective
from minigrad.training.tables import Columns
from minigrad.utils.data import DataLoader, TensorDataset

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "logistic": nn.Sigmoid, "identity": nn.Identity}
SOLVERS: dict[str, Any] = {
    "adam": optim.Adam,
    "sgd": functools.partial(optim.SGD, momentum=0.9, nesterov=True),
}
FLOATS = [np.float64, np.float32]


class _Epochs(Epochs):
    """scikit-learn divides alpha by each batch's own size. Only a full batch is ever replayed."""

    alpha = 0.0

    def step(self, x: Tensor, *rest: Any, **options: Any) -> list[Tensor]:
        self.optimizer.param_groups[0]["weight_decay"] = self.alpha / len(x)
        return super().step(x, *rest, **options)


@dataclass(eq=False, repr=False)
class _MLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate_init: float = 0.001
    max_iter: int = 200
    random_state: Any = None
    tol: float = 1e-4
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10

    def _fit(self, x: Array, y: Array, loss: Loss, outputs: int, scale: float, score: Any) -> Self:
        """`scale` is scikit-learn's gradient divided by that of `loss`."""
        for name, choices in ("activation", ACTIVATIONS), ("solver", SOLVERS):
            if (given := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {list(choices)}, not {given!r}.")
        widths = np.ravel(self.hidden_layer_sizes).tolist()
        counts = [("hidden_layer_sizes", n) for n in widths] + [("max_iter", self.max_iter)]
        counts += [("batch_size", self.batch_size)] * (self.batch_size != "auto")
        for name, count in counts:
            check_scalar(count, name, (int, np.integer), min_val=1)
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        held_out = None
        if self.early_stopping:
            classes = y if isinstance(self, ClassifierMixin) and y[0].size == 1 else None
            x, held_x, y, held_y = train_test_split(
                x, y, test_size=self.validation_fraction, random_state=seed, stratify=classes
            )
            held_out = lambda: score(held_y, self._decided(self._outputs(held_x)))  # noqa: E731
        context = private_context(seed)
        rows = TensorDataset(tensor(x, np.float32), tensor(y))
        self.model_ = context.run(self._new_model, [x.shape[1], *widths, outputs])
        context.run(self._train, rows, loss, scale, held_out)
        if hasattr(self, "feature_names_in_"):
            self.model_._mg_columns = Columns(self.feature_names_in_)
        return self

    def _new_model(self, sizes: list[int]) -> nn.Module:
        model = nn.MLP(sizes, ACTIVATIONS[self.activation]).to(np.float32)
        for layer in (m for m in model.modules() if isinstance(m, nn.Linear)):
            bound = math.sqrt((2 if self.activation == "logistic" else 6) / sum(layer.weight.shape))
            for p in layer.parameters():
                nn.init.uniform_(p, -bound, bound)
        return model

    def _train(self, rows: TensorDataset, loss: Loss, scale: float, held_out: Any) -> None:
        size = min(200 if self.batch_size == "auto" else int(self.batch_size), len(rows))
        weights, biases = ([p for p in self.model_.parameters() if p.ndim == n] for n in (2, 1))
        groups = [{"params": weights}, {"params": biases}]
        # Adam's steps do not depend on the gradient's scale.
        lr = self.learning_rate_init * (scale if self.solver == "sgd" else 1)
        run = _Epochs(self.model_, Objective(loss), SOLVERS[self.solver](groups, lr))
        run.alpha = self.alpha / scale
        loader = DataLoader(rows, size, shuffle=True)
        best = -math.inf
        waited = 0
        kept = None
        self.loss_curve_: list[float] = []
        self.validation_scores_: list[float] | None = [] if held_out else None
        for epoch in range(self.max_iter):
            self.loss_ = self._reported(run.train(loader, self.max_iter - epoch)["loss"])
            run.write_back()
            squares = sum(float(np.vdot(w, w)) for w in map(unwrap, weights))
            self.loss_ += self.alpha / 2 * squares * len(loader) / len(rows)
            self.loss_curve_.append(self.loss_)
            score = held_out() if held_out else -self.loss_
            waited = waited + 1 if score < best + self.tol else 0
            if self.validation_scores_ is not None:
                self.validation_scores_.append(score)
                kept = copy.deepcopy(self.model_.state_dict()) if score > best else kept
            best = max(best, score)
            if waited > self.n_iter_no_change:
                break
        else:
            message = f"It had not converged after max_iter={self.max_iter} epochs. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self.n_iter_ = len(self.loss_curve_)
        if kept:
            self.model_.load_state_dict(kept)
        self.model_.eval().zero_grad()

    @no_grad()
    def _outputs(self, x: Array) -> Tensor:
        output: Tensor = self.model_(tensor(x, np.float64))
        return output

    def _checked(self, x: Any) -> Tensor:
        check_is_fitted(self)
        return self._outputs(validate_data(self, x, reset=False, dtype=FLOATS))


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A classifier. After `fit`, `model_` is the Module, which gives scores.

    >>> x, y = (t.numpy() for t in minigrad.datasets.moons())
    >>> net = minigrad.estimators.MLPClassifier(learning_rate_init=0.05, random_state=0)
    >>> net.fit(x, y).score(x, y) > 0.95
    True
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the rows of `X` and their labels, or their rows of 0s and 1s."""
        X, y = validate_data(self, X, y, multi_output=True, dtype=FLOATS)
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        self._labels = LabelBinarizer().fit(y)
        self.classes_ = self._labels.classes_
        y = self._labels.transform(y)
        if self._labels.y_type_ == "multiclass":
            return self._fit(X, y.argmax(1), F.cross_entropy, y.shape[1], 1, accuracy_score)
        loss = F.binary_cross_entropy_with_logits
        count = y.shape[1]
        return self._fit(X, y.astype(np.float32), loss, count, count, accuracy_score)

    def _reported(self, loss: float) -> float:
        return loss * (len(self.classes_) if "multilabel" in self._labels.y_type_ else 1)

    def _decided(self, scores: Tensor) -> Array:
        return (scores.argmax(1) if self._labels.y_type_ == "multiclass" else scores > 0).numpy()

    def predict(self, X: Any) -> Any:
        """Return each row's label."""
        scores = self._checked(X).numpy()
        return self._labels.inverse_transform(scores, threshold=0)

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, in the order of `classes_`."""
        scores = self._checked(X)
        p = (
            scores.softmax(1) if self._labels.y_type_ == "multiclass" else scores.sigmoid()
        ).numpy()
        return np.hstack([1 - p, p]) if p.shape[1] == 1 else p


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """A regressor, which minimizes the squared error. After `fit`, `model_` is the Module."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the rows of `X` and their numbers, or their rows of numbers."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=FLOATS)
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        y = y.reshape(len(y), -1).astype(np.float32)
        return self._fit(X, y, F.mse_loss, y.shape[1], y.shape[1] / 2, r2_score)

    def _reported(self, loss: float) -> float:
        return loss / 2

    def _decided(self, outputs: Tensor) -> Array:
        return outputs.squeeze(1).numpy()

    def predict(self, X: Any) -> Array:
        """Return each row's number, or numbers."""
        return self._decided(self._checked(X))
