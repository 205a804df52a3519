import warnings
from operator import attrgetter

import numpy as np
import pytest
from formats.onnx_helpers import flat, in_floats

from exactnn import InputError, load


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def residual(torch):
    nn = torch.nn

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.block = nn.Sequential(
                nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.PReLU(2), nn.Dropout()
            )
            self.head = nn.Sequential(nn.Linear(8, 6), nn.ReLU6(), nn.Linear(6, 6), nn.Hardtanh())

        def forward(self, x):
            assert x.shape[1] == 2
            x = nn.functional.max_pool2d(x + self.block(x), 2)
            a, b = self.head(x.view(x.size(0), -1)).chunk(2, 1)
            return torch.maximum(a, torch.where(b > 0, b, 0.5 * b)).log_softmax(1)

    module = Residual()
    module(torch.randn(5, 2, 4, 4))  # moves the running statistics
    return module


def test_a_module_is_read_in_evaluation_mode_and_left_as_it_was(torch):
    module, x = residual(torch), torch.randn(1, 2, 4, 4)
    before = {name: value.clone() for name, value in module.state_dict().items()}
    network = load(module, input_shape=(2, 4, 4))
    assert all(part.training for part in module.modules())
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    np.testing.assert_allclose(in_floats(network, x), module.eval()(x).detach()[0], atol=1e-5)
    assert load(module, example=torch.zeros(7, 2, 4, 4), logits=True).is_piecewise_linear
    with pytest.raises(InputError, match="input_shape"):
        load(module)


@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters(torch, tmp_path, dynamo):
    pytest.importorskip("onnxscript")
    module, x = residual(torch).eval(), torch.randn(1, 2, 4, 4)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, (x,), tmp_path / "net.onnx", dynamo=dynamo, verbose=False)
    np.testing.assert_allclose(in_floats(load(tmp_path / "net.onnx"), x), module(x).detach()[0], atol=1e-5)


@pytest.mark.parametrize("name", ["Hardshrink", "Softshrink", "Hardsigmoid", "LeakyReLU"])
def test_piecewise_linear_modules_stay_so(torch, name):
    module, x = getattr(torch.nn, name)(), torch.arange(-4, 4, 0.5)
    network = load(module, example=x)
    assert network.is_piecewise_linear
    np.testing.assert_allclose(in_floats(network, x), module(x), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_weights_are_not_rounded(torch, dtype):
    module = torch.nn.Sequential(torch.nn.Linear(3, 2, dtype=getattr(torch, dtype)), torch.nn.ReLU())
    assert load(module).nodes[0].weights["input"].tolist() == module[0].weight.tolist()


@pytest.mark.parametrize("branch", [lambda x: x.sum() > 0, lambda x: x.sum().item() > 0])
def test_a_branch_on_the_input_is_refused_and_not_traced_one_way(torch, branch):
    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if branch(x) else -x

    with pytest.raises(InputError):
        load(Branching(), input_shape=[1])


def test_a_pickle_is_never_opened(tmp_path):
    with pytest.raises(InputError, match="pickle"):
        load(tmp_path / "model.pt")


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_scikit_learn(activation):
    networks = pytest.importorskip("sklearn.neural_network")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    x = np.random.default_rng(0).normal(size=(12, 2))
    settings = {"hidden_layer_sizes": (4, 3), "activation": activation, "max_iter": 2, "random_state": 0}
    regressor = make_pipeline(StandardScaler(), MinMaxScaler(), networks.MLPRegressor(**settings)).fit(
        x, x[:, 0]
    )
    np.testing.assert_allclose(in_floats(load(regressor), x[0]), regressor.predict(x[:1]))
    for classes in (2, 3):
        classifier = networks.MLPClassifier(**settings).fit(x, np.arange(12) % classes)
        expected = classifier.predict_proba(x[:1])[0, int(classes == 2) :]
        np.testing.assert_allclose(in_floats(load(classifier), x[0]), expected)
    with pytest.raises(InputError, match="fit"):
        load(networks.MLPRegressor())


@pytest.mark.parametrize("inplace", [False, True])
def test_threshold(torch, inplace):
    network = load(torch.nn.Sequential(torch.nn.Threshold(0.5, -2.0, inplace)), input_shape=[3])
    assert network.is_piecewise_linear
    assert network([0, 0.5, 0.75]) == (-2, -2, 0.75)


def test_a_recurrent_module(torch):
    module = torch.nn.RNN(2, 3, 2, nonlinearity="relu", batch_first=True, bidirectional=True)
    x, network = torch.randn(1, 4, 2), load(module, input_shape=(4, 2))
    assert network.is_piecewise_linear
    np.testing.assert_allclose(in_floats(network, x), flat(y.detach() for y in module(x)), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "name",
    [
        "weight_norm",
        "spectral_norm",
        "parametrizations.weight_norm",
        "parametrizations.spectral_norm",
        "prune",
    ],
)
def test_computed_weights(torch, name):
    from torch.nn.utils import prune

    module, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LeakyReLU()), torch.randn(1, 3)
    if name == "prune":
        prune.l1_unstructured(module[0], "weight", 0.5)
    else:
        attrgetter(name)(torch.nn.utils)(module[0])
    module(x)
    with torch.no_grad():  # as a step of training does, which leaves the last computed weight stale
        for parameter in module.parameters():
            parameter += torch.rand_like(parameter)
    network = load(module, input_shape=[3])
    np.testing.assert_allclose(in_floats(network, x), module.eval()(x).detach()[0], atol=1e-5)
    assert bool(network.notes) == (name != "prune")


def around(torch, change):
    """A module that makes this change in place to a hidden value x, which has the earlier slice `part`."""

    class Changing(torch.nn.Linear):
        def forward(self, x):
            x = super().forward(x)
            part = x[:, :2]
            change(x)
            return torch.cat([x, part], 1)

    return Changing(2, 4)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.view(2, 2)[1].relu_(),
        lambda x: x.detach()[:, 2:].relu_(),
        lambda x: x.relu_(),
        lambda x: x.__setitem__((0, 1), 0),
        lambda x: x.data.relu_(),
        lambda x: setattr(x, "data", x.sign()),
    ],
)
def test_a_change_that_a_trace_misses_is_refused(torch, change):
    with pytest.raises(InputError, match="a trace misses"):
        load(around(torch, change))


def test_a_change_that_a_trace_follows_is_read(torch):
    def change(x):
        x[:, 2] *= 2
        x[:, 3] = x[:, 2].relu()

    module, x = around(torch, change), torch.randn(1, 2)
    np.testing.assert_allclose(in_floats(load(module), x), module(x).detach()[0], atol=1e-6)
