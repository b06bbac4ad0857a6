"""The streaming network against a float64 reference and its finite differences; the bounded step worked by hand."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.engine.spaces import Spaces
from rewardrate.jit.proxy import create_proxy, unwrap_proxy
from rewardrate.values.networks.input_encoding import create_input_encoder
from rewardrate.values.networks.streaming import BoundedTraceOptimizer, StreamingMLP


def create_network(n_inputs, hidden, n_outputs):
    spaces = Spaces(n_actions=1, n_inputs=n_inputs, low=np.full(n_inputs, -1.0), high=np.ones(n_inputs))
    return StreamingMLP(create_input_encoder(spaces), hidden, n_outputs)


def compute_outputs(layers, x):
    for matrix, biases in layers[:-1]:
        x = x @ matrix + biases
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
        x = np.maximum(x, 0.01 * x)
    return x @ layers[-1][0] + layers[-1][1]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("hidden", "n_outputs"), [((), 2), ((5,), 1), ((19, 6), 17), ((16, 3, 70), 2)])
def test_outputs_and_gradient_match_reference(hidden, n_outputs, compiled):
    network, rng = create_network(3, hidden, n_outputs), np.random.default_rng(0)
    for layer in network.get_layers(network.weights):
        for array in layer:
            array[:] = rng.normal(size=array.shape)
    state, network.output_gradients[:] = rng.normal(size=3), rng.normal(size=n_outputs)
    weights, proxy = network.weights.astype(float), create_proxy(network, compiled)
    assert proxy.predict(state) == pytest.approx(compute_outputs(network.get_layers(weights), state), abs=1e-4)
    proxy.backward()

    def compute_loss(weights):
        return network.output_gradients @ compute_outputs(network.get_layers(weights), state)

    expected = np.zeros_like(weights)  # padding has no gradient
    for index in np.flatnonzero(weights):
        step = 1e-6 * (np.arange(len(weights)) == index)
        expected[index] = (compute_loss(weights + step) - compute_loss(weights - step)) / 2e-6
    assert unwrap_proxy(proxy).gradient == pytest.approx(expected, abs=1e-5 * abs(expected).max())


def test_initial_weights_are_sparse_and_connect_every_hidden_unit():
    network = create_network(3, (40, 20), 2)
    network.initialize_weights(rr.Stream(0))
    layers = network.get_layers(network.weights)
    assert [set(np.count_nonzero(matrix, axis=0)) for matrix, _ in layers] == [{1}, {4}, {0}]
    assert layers[0][0].any(axis=1).all()
    assert layers[0][1].all()
    assert np.count_nonzero(network.weights) == 40 * 2 + 20 * 5


def test_bounded_steps_worked_by_hand():
    """First z = (2, −1) and δz = (6, −3) = ±v. Then z = (2, −4.5) and δz = (−2, 4.5), so v = (0.99995·6, 4.5)."""
    weights, gradient = np.zeros(16, np.float32), np.zeros(16, np.float32)
    optimizer = BoundedTraceOptimizer(weights)
    gradient[:2] = 2, -1
    optimizer.step(weights, gradient, 0.5, 3.0, 0.1)
    assert weights[:3] == pytest.approx([0.1, -0.1, 0])
    gradient[:2] = 1, -4
    optimizer.step(weights, gradient, 0.5, -1.0, 0.1)
    assert weights[:3] == pytest.approx([0.1 - 0.1 * 2 / (0.99995 * 6), 0, 0], abs=5e-8)


def test_network_too_large_for_memory_is_rejected():
    with pytest.raises(rr.InputError, match=r"hidden=\(1000000, 1000000\) would need .* GB"):
        create_network(3, (10**6, 10**6), 1)
