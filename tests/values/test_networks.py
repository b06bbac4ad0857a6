"""The network building blocks, interpreted, against PyTorch and NumPy."""

import dataclasses

import numpy as np
import pytest
import torch

import rewardrate as rr
from rewardrate.values.networks.input_encoding import create_input_encoder
from rewardrate.values.networks.mlp import MLP
from rewardrate.values.networks.optimizers import Adam, clip_gradient_norm
from rewardrate.values.networks.replay_buffer import ReplayBuffer
from rewardrate.values.networks.reward_normalization import RunningRewardNormalizer

SPACES = rr.Spaces(2, None, 2, np.full(2, -np.inf), np.full(2, np.inf))


def create_network(*arguments, seed=0, **keywords):
    network = MLP(*arguments, **keywords)
    network.initialize_weights(rr.Stream(seed))
    return network


@pytest.mark.parametrize(
    ("activation", "hidden", "n_inputs", "n_outputs", "example_count"),
    [("tanh", (5, 18), 3, 2, 7), ("relu", (33, 4, 17), 18, 19, 5), ("relu", (), 2, 3, 4), ("tanh", (70,), 1, 1, 1)],
)
def test_mlp_outputs_and_gradients_match_pytorch(activation, hidden, n_inputs, n_outputs, example_count):
    network, rng = create_network(n_inputs, hidden, n_outputs, activation, batch=9), np.random.default_rng(0)
    network.forward(rng.normal(size=(9, n_inputs)))  # a larger pass leaves stale rows
    network.output_gradients[:] = 1
    network.backward()
    inputs, output_gradients = (rng.normal(size=(example_count, size)) for size in (n_inputs, n_outputs))
    layers = [
        [torch.tensor(array.astype(float), requires_grad=True) for array in layer]
        for layer in network.get_layers(network.weights)
    ]
    x = torch_inputs = torch.tensor(inputs, requires_grad=True)
    for matrix, biases in layers[:-1]:
        x = getattr(torch, activation)(x @ matrix + biases)
    expected = x @ layers[-1][0] + layers[-1][1]
    expected.backward(torch.tensor(output_gradients))

    assert network.predict(inputs[-1]) == pytest.approx(expected[-1].detach().numpy(), abs=2e-6)
    assert network.forward(inputs) == pytest.approx(expected.detach().numpy(), abs=2e-6)
    assert not network.output_gradients[:example_count].any()
    network.output_gradients[:example_count] = output_gradients
    previous_gradient = network.gradient.copy()
    network.backward_inputs()
    assert (network.gradient == previous_gradient).all()
    input_gradients = [[network.compute_input_gradient(i, j) for j in range(n_inputs)] for i in range(example_count)]
    assert np.array(input_gradients) == pytest.approx(torch_inputs.grad.numpy(), abs=2e-6)
    network.backward()
    for layer, torch_layer in zip(network.get_layers(network.gradient), layers, strict=True):
        for gradient, reference in zip(layer, torch_layer, strict=True):
            assert gradient == pytest.approx(reference.grad.numpy(), abs=5e-6)
            gradient[:] = 0
    assert not network.gradient.any()  # the padding, which would count in a norm


def test_mlp_encodes_integer_states_as_one_hot():
    network = create_network(rr.Spaces(2, 5), (3,), 2, batch=2)
    (matrix, biases), (output_matrix, output_biases) = network.get_layers(network.weights)
    expected = np.maximum(matrix[[4, 1]] + biases, 0) @ output_matrix + output_biases
    assert network.forward_indexed(np.array([0, 1, 4]), np.array([2, 1])) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(rr.InputError, match="outside the range"):
        network.predict(5)


def test_target_network_copies_and_blends_weights():
    network, other = (create_network(2, (3,), 2, seed=seed) for seed in (0, 1))
    target = network.create_target()
    target.blend_weights(other, 0.25)
    assert target.weights == pytest.approx(0.75 * network.weights + 0.25 * other.weights, abs=1e-6)
    target.copy_weights(network)
    assert (target.weights == network.weights).all()
    with pytest.raises(rr.InputError, match="different layer sizes"):
        target.copy_weights(MLP(2, (40,), 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, (3,), 1), "inputs must be a positive integer, not 0"),
        ((2, 64, 1), "hidden must be a sequence"),
        ((2, (3.5,), 1), "each size in hidden"),
        ((2, (3,), 0), "n_outputs"),
        ((2, (3,), 1, "gelu"), "unknown activation 'gelu'"),
        ((2, (10**7, 10**7), 1), r"hidden=\(10000000, 10000000\) and batch=1 would need"),
        ((2, (3,), 1, "relu", 10**12), "would need"),
    ],
)
def test_mlp_rejects_invalid_architecture(arguments, message):
    with pytest.raises(rr.InputError, match=message):
        MLP(*arguments)


@pytest.mark.parametrize(("shape", "message"), [((3, 2), "more examples"), ((2, 1), "length of a state")])
def test_mlp_rejects_inputs_of_wrong_shape(shape, message):
    with pytest.raises(rr.InputError, match=message):
        MLP(2, (3,), 1, batch=2).forward(np.zeros(shape))


@pytest.mark.parametrize(("size", "dtype"), [(32, np.float32), (17, np.float32), (16, float), (1, float)])
def test_adam_matches_pytorch(size, dtype):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=size).astype(dtype)
    reference = torch.tensor(weights, requires_grad=True)
    adam, torch_adam = Adam(weights), torch.optim.Adam([reference], lr=0.1)
    for gradient in rng.normal(size=(5, size)).astype(dtype):
        adam.step(weights, gradient, 0.1)
        reference.grad = torch.tensor(gradient)
        torch_adam.step()
    assert weights == pytest.approx(reference.detach().numpy(), abs=1e-6)


def test_clip_gradient_norm_scales_only_a_larger_gradient():
    gradient = np.array([3, 0, 0, 0, -4], np.float32) * np.float32(1e30)  # the squares overflow float32
    assert clip_gradient_norm(gradient, 1.0) == pytest.approx(5e30)
    assert gradient == pytest.approx([0.6, 0, 0, 0, -0.8])
    assert clip_gradient_norm(gradient, 2.0) == pytest.approx(1)
    assert gradient == pytest.approx([0.6, 0, 0, 0, -0.8])


def test_replay_buffer_samples_last_steps_without_replacement():
    replay, rng = ReplayBuffer(SPACES, 5), rr.Stream()
    for step_count in range(1, 9):
        replay.add_step(rr.Step(np.zeros(2), 0, step_count, np.zeros(2), 1.0, False))
        expected = list(range(max(1, step_count - 4), step_count + 1))
        assert sorted(replay.rewards[replay.sample_indices(5, rng)]) == expected


def test_replay_buffer_stores_continuous_actions_and_durations():
    spaces = dataclasses.replace(SPACES, n_actions=0, timed=True, action_low=-np.ones(3), action_high=np.ones(3))
    replay, action = ReplayBuffer(spaces, 2), np.zeros(3)
    for i in range(3):
        action[:] = i / 4, 0, -1
        replay.add_step(rr.Step(np.zeros(2), action, 0.0, np.zeros(2), i + 0.5, False))
    assert replay.actions.tolist() == [[0.5, 0, -1], [0.25, 0, -1]]
    assert [replay.get_duration(0), replay.get_duration(1)] == [2.5, 1.5]


def test_replay_buffer_stores_the_mask_observed_with_each_next_state():
    spaces = dataclasses.replace(SPACES, has_dynamic_mask=True)
    replay = ReplayBuffer(spaces, 2)
    for allowed in ([True, False], [False, True]):
        spaces.action_mask.record_mask(np.ones(2), np.array(allowed))
        replay.add_step(rr.Step(np.zeros(2), 0, 0.0, np.ones(2), 1.0, False))
    assert replay.apply_next_mask(np.array([1.0, 2.0]), 0).tolist() == [1, -np.inf]
    assert replay.apply_next_mask(np.array([1.0, 2.0]), 1).tolist() == [-np.inf, 2]


def test_observation_normalizer_standardizes_and_clips():
    encoder, inputs = create_input_encoder(SPACES, normalize=True), np.zeros(2, np.float32)
    for state in ([1.0, 7.0], [5.0, 7.0]):  # mean 3 and deviation 2; a constant
        encoder.record_state(np.array(state))
    encoder.write_inputs(inputs, np.array([4.0, 7.0]))
    assert inputs.tolist() == [0.5, 0]
    encoder.write_inputs(inputs, np.array([-100.0, 8.0]))
    assert inputs.tolist() == [-10, 1]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.01, 100), (100, -100)])
def test_reward_normalizer_is_invariant_to_shift_and_scale(scale, shift):
    normalizer, rewards = RunningRewardNormalizer(), np.random.default_rng(0).normal(size=50)
    for reward in rewards:
        normalizer.record_reward(scale * reward + shift)
    assert normalizer.normalize_reward(scale * 2 + shift) == pytest.approx((2 - rewards.mean()) / rewards.std())
    assert normalizer.denormalize_rate(1) == pytest.approx(scale * (rewards.mean() + rewards.std()) + shift)


def test_reward_normalizer_mean_is_a_rate():
    normalizer = RunningRewardNormalizer()
    for reward, duration in [(1, 0), (3, 1), (8, 5)]:
        normalizer.record_reward(reward, duration)
    assert normalizer.mean == pytest.approx(12 / 6)


def test_reward_normalizer_forgets_rewards_outside_its_window():
    normalizer = RunningRewardNormalizer(window=10)
    for reward in [1000, -1000] * 5 + [4, 6] * 200:
        normalizer.record_reward(reward)
    assert (normalizer.mean, normalizer.std) == pytest.approx((5, 1), abs=0.06)
