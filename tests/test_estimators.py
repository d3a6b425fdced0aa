import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, neural_network
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

import minigrad
from minigrad.estimators import MLPClassifier, MLPRegressor
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STILL = 1e-30  # a learning rate that leaves the weights as they start


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    for estimator in (MLPClassifier(), MLPRegressor()):
        assert len(check_estimator(estimator, on_skip=None)) > 40


def problem(kind):
    x, y = datasets.load_iris(return_X_y=True)
    targets = {
        "classes": y,
        "two classes": np.array(["a", "b"])[y % 2],
        "labels": np.c_[y == 0, y > 0, y == 2].astype(int),
        "a number": y / 2,
        "numbers": np.c_[y / 2, x[:, 0] / 5, -y / 3],
    }
    return scale(x), targets[kind], "MLPRegressor" if "number" in kind else "MLPClassifier"


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("kind", ["classes", "two classes", "labels", "a number", "numbers"])
def test_from_the_same_weights_it_takes_scikit_learns_steps(kind, solver):
    x, y, name = problem(kind)
    settings = dict(solver=solver, alpha=3.0, activation="tanh", max_iter=30, random_state=0)
    ours = getattr(minigrad.estimators, name)((5,), **settings)
    start = ours.set_params(learning_rate_init=STILL).fit(x, y).model_
    ours.set_params(learning_rate_init=0.02).fit(x, y)
    theirs = getattr(neural_network, name)(
        hidden_layer_sizes=(5,), **settings, learning_rate_init=0.02
    )
    weights = [p.detach().numpy().astype(float).T for p in start.parameters()]
    theirs._init_coef = lambda *_: (weights.pop(0), weights.pop(0))
    theirs.fit(x, y)
    assert_close(ours.model_[0].weight.T, theirs.coefs_[0], atol=2e-4)
    assert_close(ours.loss_curve_, theirs.loss_curve_, atol=0.01)
    method = "predict" if name == "MLPRegressor" else "predict_proba"
    assert_close(getattr(ours, method)(x), getattr(theirs, method)(x), atol=1e-3)
    if name == "MLPClassifier":
        assert_close(ours.predict_log_proba(x), theirs.predict_log_proba(x), atol=1e-2)
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y), abs=1e-3)


def test_a_short_last_batch_divides_alpha_by_its_own_size():
    x, y = np.ones((10, 2)), np.ones(10)  # The rows are alike, so their order does not matter.
    settings = dict(solver="sgd", alpha=1.0, batch_size=4, max_iter=30, n_iter_no_change=30)
    ours = MLPRegressor((3,), "tanh", **settings, random_state=0, learning_rate_init=STILL)
    weights = [p.detach().numpy().astype(float).T for p in ours.fit(x, y).model_.parameters()]
    theirs = neural_network.MLPRegressor(hidden_layer_sizes=(3,), activation="tanh", **settings)
    theirs._init_coef = lambda *_: (weights.pop(0), weights.pop(0))
    for net in (ours, theirs):
        net.set_params(learning_rate_init=0.01).fit(x, y)
    assert_close(ours.model_[0].weight.T, theirs.coefs_[0], atol=1e-5)


@pytest.mark.parametrize("kind", ["classes", "two classes", "labels", "a number", "numbers"])
def test_early_stopping_waits_and_keeps_the_best_epoch(kind):
    x, y, name = problem(kind)
    settings = dict(learning_rate_init=0.1, early_stopping=True, n_iter_no_change=3, random_state=1)
    net = getattr(minigrad.estimators, name)(**settings).fit(x, y)
    best = int(np.argmax(net.validation_scores_))
    assert net.n_iter_ == best + 5
    stopped = getattr(minigrad.estimators, name)(**settings, max_iter=best + 1).fit(x, y)
    assert_close(net.model_[0].weight, stopped.model_[0].weight, atol=1e-5)


def test_a_grid_search_of_a_pipeline_leaves_the_global_random_state_alone():
    x, y = datasets.load_wine(return_X_y=True, as_frame=True)
    before = str(np.random.get_state()), minigrad.get_rng_state().tolist()  # noqa: NPY002
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(max_iter=20))
    grid = {"mlpclassifier__learning_rate_init": [1e-7, 0.02]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(x, y)
    assert search.best_index_ == 1 and search.best_score_ > 0.85
    assert before == (str(np.random.get_state()), minigrad.get_rng_state().tolist())  # noqa: NPY002


@pytest.mark.parametrize(
    "setting", [{"solver": "lbfgs"}, {"hidden_layer_sizes": (0,)}, {"batch_size": 0}]
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MLPRegressor(**setting).fit([[0], [1]], [0, 1])


def test_a_short_last_batch_does_not_make_it_stop_early():
    x, y = datasets.load_diabetes(return_X_y=True)
    assert MLPRegressor(max_iter=60, random_state=0).fit(scale(x)[:295], y[:295]).n_iter_ == 60


def test_the_module_reads_a_table_by_its_columns_names():
    x, y = datasets.load_iris(return_X_y=True, as_frame=True)
    model = MLPClassifier(max_iter=2).fit(x, y).model_
    assert model(x[x.columns[::-1]]).equal(model(x))


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": -1}, {"tol": -1}, {"learning_rate_init": 0}, {"n_iter_no_change": 0},
        {"validation_fraction": 1}, {"early_stopping": "yes"}, {"max_iter": 1.5},
        {"activation": "gelu"}, {"random_state": "0"}, {"batch_size": "all"},
    ],
)  # fmt: skip
def test_a_setting_is_refused_in_scikit_learns_words(setting):
    messages = []
    for home in (minigrad.estimators, neural_network):
        with pytest.raises(ValueError, match=next(iter(setting))) as caught:
            home.MLPClassifier(**setting).fit([[0], [1]], [0, 1])
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("form", [sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("kind", ["classes", "labels", "a number"])
def test_sparse_rows_give_what_dense_ones_do(kind, form, monkeypatch):
    x, y, name = problem(kind)
    x = x.clip(0)
    settings = dict(batch_size=64, max_iter=3, early_stopping=True, random_state=0)
    dense = getattr(minigrad.estimators, name)((4,), **settings).fit(x, y)
    net = getattr(minigrad.estimators, name)((4,), **settings).fit(form(x), y)
    method = "predict" if name == "MLPRegressor" else "predict_proba"
    expected = getattr(dense, method)(x)
    monkeypatch.setattr(minigrad.estimators, "CHUNK", 160)
    assert_close(getattr(net, method)(form(x)), expected, atol=1e-6)


def test_it_learns_after_a_one_hot_encoder():
    words = np.array([["a"], ["b"], ["c"]] * 5)
    net = MLPClassifier((8,), learning_rate_init=0.1, max_iter=20, random_state=0)
    assert make_pipeline(OneHotEncoder(), net).fit(words, words[:, 0]).score(words, words) == 1


@pytest.mark.parametrize("y", [np.r_[9, np.arange(59) % 3], np.arange(60) % 20])
def test_early_stopping_takes_a_rare_class_or_many_classes(y):
    x = np.random.default_rng(0).normal(size=(60, 2))
    for home in (minigrad.estimators, neural_network):
        net = home.MLPClassifier((3,), max_iter=2, early_stopping=True, random_state=0).fit(x, y)
        assert len(net.validation_scores_) == 2
        assert net.predict_proba(x).shape == (60, len(set(y)))


def test_a_refused_fit_changes_nothing():
    x, y, _ = problem("classes")
    net = MLPClassifier(
        (3,), max_iter=2, early_stopping=True, random_state=np.random.RandomState(0)
    )
    few = (x[:6, :2], list("abcabc"))
    with pytest.raises(ValueError, match="validation set is too small"):
        net.fit(*few)
    with pytest.raises(NotFittedError):
        net.predict(x)
    expected = net.fit(x, y).predict(x)
    for data in (few, (x[:, :2], x[:, 0])):
        with pytest.raises(ValueError, match=r"too small|Unknown label type"):
            net.fit(*data)
        assert_close(net.predict(x), expected)
