"""MLPs for scikit-learn, with its names, defaults and meanings. They need scikit-learn."""

import contextlib
import functools
import math
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neural_network
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from minigrad import nn, optim
from minigrad.core.engine import Array
from minigrad.nn import functional as F
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import tensor
from minigrad.tensors.graph.grad_mode import no_grad
from minigrad.tensors.namespace import cat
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
ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}  # as X
CHUNK = 2**20  # About this many numbers of X are made dense at a time, to predict.


@dataclass
class _Task:
    """What a network is to learn, and how scikit-learn's loss for that compares with ours."""

    targets: Array
    loss: Loss
    outputs: int
    scale: float  # scikit-learn's gradient, divided by that of `loss`
    reported_scale: float  # the figure in its `loss_curve_`, divided by `loss`


class _Epochs(Epochs):
    """scikit-learn divides alpha by each batch's own size. A replay keeps the decay that it saw."""

    alpha = 0.0

    def step(self, x: Tensor, *rest: Any, **options: Any) -> None:
        self.optimizer.param_groups[0]["weight_decay"] = self.alpha / len(x)
        super().step(x, *rest, **options)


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

    # These are scikit-learn's own rules for the settings, which `_validate_params` applies.
    _parameter_constraints: ClassVar[Any] = neural_network.MLPClassifier._parameter_constraints

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the rows of `X` and their targets. If this raises, nothing has changed."""
        with _undone_on_error(self):
            self._check_settings()
            is_numeric = isinstance(self, RegressorMixin)
            X, y = validate_data(self, X, y, multi_output=True, y_numeric=is_numeric, **ACCEPTED)
            if y.shape[1:] == (1,):
                y = column_or_1d(y, warn=True)
            seed = _seed(self.random_state)
            # With random numbers of its own, it neither reads nor moves the program's.
            private_context(seed).run(self._fit, X, self._task(y), seed)
        return self

    def _check_settings(self) -> None:
        if not isinstance(self.solver, str) or self.solver not in SOLVERS:
            raise ValueError(f"solver must be one of {list(SOLVERS)}, not {self.solver!r}.")
        self._validate_params()
        for width in self._widths():
            check_scalar(width, "hidden_layer_sizes", int, min_val=1)

    def _widths(self) -> list[int]:
        return list(np.ravel(self.hidden_layer_sizes).tolist())

    def _fit(self, x: Any, task: _Task, seed: int) -> None:
        y = task.targets
        held_out = None
        if self.early_stopping:
            x, held_x, y, held_y = self._split(x, task, seed)
            held_out = (held_x, held_y)
        self.model_ = self._new_model([x.shape[1], *self._widths(), task.outputs])
        size = 200 if self.batch_size == "auto" else int(self.batch_size)
        self._train(_loader(x, y, min(size, len(y))), task, held_out)
        self.model_.eval().zero_grad()
        if hasattr(self, "feature_names_in_"):
            self.model_._mg_columns = Columns(self.feature_names_in_)

    def _split(self, x: Any, task: _Task, seed: int) -> Any:
        # Only two classes are split evenly, as in scikit-learn. Of many, one may be too rare.
        is_binary = isinstance(self, ClassifierMixin) and task.outputs == 1
        x, held_x, y, held_y = train_test_split(
            x,
            task.targets,
            test_size=self.validation_fraction,
            random_state=seed,
            stratify=task.targets if is_binary else None,
        )
        if len(held_y) < 2:
            raise ValueError(
                "The validation set is too small: early stopping needs at least 2 rows. Raise "
                "validation_fraction, or give more data."
            )
        return x, held_x, y, held_y

    def _new_model(self, sizes: list[int]) -> nn.MLP:
        """Make the network, with its weights spread as scikit-learn's are."""
        model = nn.MLP(sizes, ACTIVATIONS[self.activation]).to(np.float32)
        factor = 2 if self.activation == "logistic" else 6
        for layer in model[::2]:  # The activations lie between the Linear layers.
            bound = math.sqrt(factor / (layer.in_features + layer.out_features))
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound)
        return model

    def _epoch_losses(self, loader: DataLoader, task: _Task) -> Iterator[float]:
        """Train for up to `max_iter` epochs. Yield the loss of each, as scikit-learn counts it."""
        weights = [layer.weight for layer in self.model_[::2]]
        biases = [layer.bias for layer in self.model_[::2]]
        lr = self.learning_rate_init
        if self.solver == "sgd":  # Adam's steps do not depend on the gradient's scale.
            lr = lr * task.scale
        optimizer = SOLVERS[self.solver]([{"params": weights}, {"params": biases}], lr)
        run = _Epochs(self.model_, Objective(task.loss), optimizer)
        run.alpha = self.alpha / task.scale
        for epoch in range(self.max_iter):
            loss = run.train(loader, self.max_iter - epoch)["loss"]
            run.write_back()
            squares = sum(float(np.vdot(w, w)) for w in map(unwrap, weights))
            penalty = self.alpha / 2 * squares * len(loader) / len(loader.dataset)
            yield loss * task.reported_scale + penalty

    def _train(self, loader: DataLoader, task: _Task, held_out: tuple[Any, Array] | None) -> None:
        """Train until the loss, or else the score on the held-out rows, stops improving."""
        losses = []
        scores = []
        best_score = -math.inf
        best_weights = None
        waited = 0
        for loss in self._epoch_losses(loader, task):
            score = self._score(*held_out) if held_out else -loss
            losses.append(loss)
            scores.append(score)
            waited = waited + 1 if score < best_score + self.tol else 0
            if score > best_score:
                best_score = score
                best_weights = self.model_.state_dict() if held_out else None
            if waited > self.n_iter_no_change:
                break
        else:
            message = f"It had not converged after max_iter={self.max_iter} epochs. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        if best_weights:
            self.model_.load_state_dict(best_weights)
        self.loss_curve_ = losses
        self.loss_ = losses[-1]
        self.n_iter_ = len(losses)
        self.validation_scores_ = scores if held_out else None

    @no_grad()
    def _outputs(self, x: Any) -> Tensor:
        chunks = gen_batches(x.shape[0], max(1, CHUNK // x.shape[1]))
        return cat([self.model_(tensor(_dense(x[rows]), np.float64)) for rows in chunks])

    def _checked_outputs(self, x: Any) -> Tensor:
        check_is_fitted(self)
        return self._outputs(validate_data(self, x, reset=False, **ACCEPTED))


@contextlib.contextmanager
def _undone_on_error(estimator: _MLP) -> Iterator[None]:
    """Without this, a refused fit would leave the new data's classes beside the old weights."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(np.random.default_rng(random_state).integers(2**32))


def _dense(x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else x.toarray()


def _loader(x: Any, y: Array, batch_size: int) -> DataLoader:
    if isinstance(x, np.ndarray):
        return DataLoader(TensorDataset(tensor(x, np.float32), tensor(y)), batch_size, shuffle=True)

    # A sparse x may not fit in memory once it is dense, so convert one batch at a time.
    def batch_of(rows: list[int]) -> tuple[Tensor, Tensor]:
        return tensor(_dense(x[rows]), np.float32), tensor(y[rows])

    return DataLoader(range(len(y)), batch_size, shuffle=True, collate_fn=batch_of)


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A classifier. After `fit`, `model_` is the Module, which gives scores.

    >>> x, y = (t.numpy() for t in minigrad.datasets.moons())
    >>> net = minigrad.estimators.MLPClassifier(learning_rate_init=0.05, random_state=0)
    >>> net.fit(x, y).score(x, y) > 0.95
    True
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _task(self, y: Any) -> _Task:
        """`y` holds a label for each row, or a row of 0s and 1s."""
        self._labels = LabelBinarizer().fit(y)
        self.classes_ = self._labels.classes_
        marks = self._labels.transform(y)  # a column for each class, but only one for two classes
        outputs = marks.shape[1]
        if self._picks_one_of_many():
            return _Task(marks.argmax(1), F.cross_entropy, outputs, scale=1, reported_scale=1)
        loss = F.binary_cross_entropy_with_logits
        return _Task(marks.astype(np.float32), loss, outputs, scale=outputs, reported_scale=outputs)

    def _picks_one_of_many(self) -> bool:
        """If not, each output is a yes or no of its own."""
        return bool(self._labels.y_type_ == "multiclass")

    def _score(self, x: Any, targets: Array) -> float:
        scores = self._outputs(x)
        decided = scores.argmax(1) if self._picks_one_of_many() else scores > 0
        return float(accuracy_score(targets, decided.numpy()))

    def predict(self, X: Any) -> Any:
        """Return each row's label."""
        scores = self._checked_outputs(X).numpy()
        return self._labels.inverse_transform(scores, threshold=0)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of each class's probability, in the order of `classes_`."""
        scores = self._checked_outputs(X)
        if self._picks_one_of_many():
            return scores.log_softmax(1).numpy()
        if scores.shape[1] == 1:  # The score for the second class counts against the first.
            scores = cat([-scores, scores], 1)
        return -np.logaddexp(0, -scores.numpy())  # log(sigmoid(scores)), with no overflow

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """A regressor, which minimizes the squared error. After `fit`, `model_` is the Module."""

    def _task(self, y: Any) -> _Task:
        """`y` holds a number for each row, or a row of numbers."""
        targets = _dense(y).reshape(y.shape[0], -1).astype(np.float32)
        outputs = targets.shape[1]
        return _Task(targets, F.mse_loss, outputs, scale=outputs / 2, reported_scale=1 / 2)

    def _score(self, x: Any, targets: Array) -> float:
        return float(r2_score(targets, self._outputs(x).numpy()))

    def predict(self, X: Any) -> Array:
        """Return each row's number, or numbers."""
        return self._checked_outputs(X).squeeze(1).numpy()
