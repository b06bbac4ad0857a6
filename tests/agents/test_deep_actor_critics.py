"""`ppo` and `streaming-actor-critic`. Only the tests of what they learn are compiled."""

import math

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents.deep.centering import RewardCentering
from rewardrate.agents.deep.minibatch_updates import MinibatchSampler
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Spaces, Step
from rewardrate.tasks import LinearQuadratic

SMALL_AGENTS = [rr.PPO(hidden=(5,), rollout=16, batch=6, epochs=2), rr.StreamingActorCritic(hidden=(5,))]
STATES = np.random.default_rng(0).normal(0, 0.5, (20, 3))
EPISODIC_SPACES = Spaces(n_actions=2, n_states=3, episodic=True)

for_each_agent = pytest.mark.parametrize("agent", SMALL_AGENTS, ids=["ppo", "streaming"])


class QuitOrContinue(rr.Task):
    """Action 0 terminates with the reward 2. Action 1 gives 1, and terminates with probability 1/5."""

    n_states, n_actions = 1, 2

    def setup(self):
        self.terminated = False

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        self.terminated = action == 0 or rng.random() < 0.2
        return 0, 2.0 - action


def run_uncompiled(task, agent, steps=64):
    return rr.run(task, agent, steps=steps, bins=min(steps, 64), runs=1, compiled=False)[0]


def create_learner(agent, spaces):
    learner = agent.build(spaces)
    learner.initialize(rr.Stream(0))
    return learner


def learn_steps(learner, steps):
    """Pass (state, reward, next state, duration, terminal) tuples, starting a stream wherever they do not connect."""
    rng, current_state = rr.Stream(1), None
    for state, reward, next_state, duration, terminal in steps:
        if state != current_state:
            learner.start(state, rng)
        learner.learn(Step(state, learner.act(state, rng), reward, next_state, duration, terminal), rng)
        current_state = None if terminal else next_state


def set_table(network, values):
    matrix, biases = network.get_layers(network.weights)[0]
    matrix[:, 0], biases[:] = values, 0


def compute_exported_outputs(arrays, x):
    x = np.clip((x - arrays["input_mean"]) * arrays["input_scale"], -arrays["input_limit"], arrays["input_limit"])
    x = x @ arrays["weights_0"] + arrays["biases_0"]
    if arrays["activation"] == "layer_norm_leaky_relu":
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
        x = np.maximum(x, 0.01 * x)
    else:
        x = np.tanh(x)
    return x @ arrays["weights_1"] + arrays["biases_1"]


def test_ppo_rollout_worked_by_hand():
    """V = (1, 2, 4), and R̄ starts at 2. Then δ = (0 + 1, 5 + 2, −1 + 3), so R̄ = 2 + 10/4 and δ = (−1.5, 2, −0.5).

    The second step is truncated, so A = (−1.5 + 0.5·2, 2, −0.5), and the targets are A + V − 0.01·4/3.
    """
    learner = create_learner(rr.PPO(hidden=(), rollout=3, lam=0.5), Spaces(n_actions=2, n_states=3, timed=True))
    set_table(learner.critic.network, [1, 2, 4])
    learner.critic.scale = 1.0
    learn_steps(learner, [(0, 2.0, 1, 1.0, False), (1, 9.0, 2, 2.0, False), (0, 1.0, 2, 1.0, False)])
    assert learner.reward_rate() == 4.5
    assert learner.targets == pytest.approx(np.array([0.5, 4, 0.5]) - 0.04 / 3)
    assert learner.advantages == pytest.approx(np.array([-1, 2, -1]) / math.sqrt(2))


@pytest.mark.parametrize(
    ("params", "rate", "targets"),
    [
        ({"eta": 0}, 0, [2 + 0.5 * 5, 5]),
        ({"centering": "simple"}, 3.5, [-1.5 + 0.5 * -2, 1.5 - 3.5]),  # the terminal value is −2R̄
        ({}, 2 + 1 / 3, [-1 / 3 + 0.5 / 3, 1 / 3]),  # δ = (0, 3 − 2), and R̄'s weights are (1, 2)
    ],
)
def test_ppo_does_not_bootstrap_at_termination(params, rate, targets):
    learner = create_learner(rr.PPO(hidden=(), rollout=2, gamma=0.5, lam=1, **params), EPISODIC_SPACES)
    set_table(learner.critic.network, [0, 0, 100])
    learner.critic.scale = 1.0
    learn_steps(learner, [(0, 2.0, 1, 1.0, False), (1, 5.0, 2, 1.0, True)])
    assert learner.reward_rate() == pytest.approx(rate)
    assert learner.targets == pytest.approx(targets)


def test_discount_and_accrual_follow_duration():
    """The mean duration is 2, so a duration of 4 has γᵀ = 1/4 and k = (1 − 1/4)/(2/2). R̄ is 3."""
    centering = RewardCentering(rr.PPO(gamma=0.5), Spaces(n_actions=1, n_states=1, timed=True))
    centering.record_step(Step(0, 0, 6.0, 0, 2.0, False))
    assert centering.compute_td_error(20.0, 4.0, False, 1.0, 8.0) == 0.75 * (20 - 12) + 8 / 4 - 1
    assert centering.compute_td_error(20.0, 0.0, False, 1.0, 8.0) == 20 + 8 - 1


def test_streaming_steps_worked_by_hand():
    """The first δ is 0, since R̄ starts at the first reward. The second is 4, so each weight with a trace moves by α."""
    agent = rr.StreamingActorCritic(hidden=(), alpha=0.1, actor_alpha=0.01, lam=0.5, entropy=0)
    for second_state, expected in ((1, [0.1, 0.1, 0]), (2, [0, 0, 0.1])):  # state 2 starts a new stream
        learner = create_learner(agent, Spaces(n_actions=2, n_states=3))
        learn_steps(learner, [(0, 1.0, 1, 1.0, False), (second_state, 5.0, 0, 1.0, False)])
        assert learner.reward_rate() == 1 + 4 / 2
        assert learner.critic.get_layers(learner.critic.weights)[0][0][:, 0] == pytest.approx(expected)
        preferences = learner.actor.get_layers(learner.actor.weights)[0][0][second_state]
        assert preferences == pytest.approx(np.where(np.arange(2) == learner.head.samples[0], 0.01, -0.01))


@pytest.mark.parametrize("task", ["pendulum", LinearQuadratic()], ids=["discrete", "continuous"])
def test_ppo_gradients_match_finite_differences(task):
    agent = rr.PPO(hidden=(4,), rollout=len(STATES), entropy=0.3)
    learner, rng = create_learner(agent, rr.tasks.load(task).build()[1]), np.random.default_rng(0)
    actor, critic, indices, stream = learner.actor, learner.critic, np.arange(len(STATES)), rr.Stream(1)
    for index, state in enumerate(STATES):
        actor.sample_action(state, index, stream)
    actor.network.get_layers(actor.network.weights)[1][0][:] += rng.normal(0, 0.3, (4, actor.head.n_outputs))
    advantages, critic.scale = rng.normal(size=len(STATES)), 2.0
    actor.compute_gradient(STATES, advantages, indices)
    critic.compute_gradient(STATES, advantages, indices)
    arrays = actor.network.weights, actor.head.weights, critic.network.weights
    parameters, offsets = np.concatenate(arrays, dtype=float), np.cumsum([len(array) for array in arrays[:2]])

    def compute_outputs(network, weights):
        (w0, b0), (w1, b1) = network.get_layers(weights)
        return np.tanh(STATES @ w0 + b0) @ w1 + b1

    def compute_loss(parameters):
        actor_weights, log_stds, critic_weights = np.split(parameters, offsets)
        outputs = compute_outputs(actor.network, actor_weights)
        if len(log_stds):
            z = (actor.head.samples - outputs) / np.exp(log_stds[:2])
            log_probabilities = (-z * z / 2 - log_stds[:2] - math.log(math.tau) / 2).sum(axis=1)
            entropy = log_stds[:2].sum()
        else:
            table = outputs - np.log(np.exp(outputs).sum(axis=1, keepdims=True))
            log_probabilities, entropy = table[indices, actor.head.samples], -(np.exp(table) * table).sum(axis=1)
        ratios = np.exp(log_probabilities - actor.log_probabilities)
        objectives = np.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
        assert 0 < np.mean(objectives < ratios * advantages) < 1  # some samples are clipped
        errors = compute_outputs(critic.network, critic_weights)[:, 0] - advantages / 2
        return np.mean(errors**2 / 2 - objectives - 0.3 * entropy)

    steps = 1e-6 * np.eye(len(parameters))
    expected = [(compute_loss(parameters + step) - compute_loss(parameters - step)) / 2e-6 for step in steps]
    gradients = actor.network.gradient, actor.head.gradient, critic.network.gradient
    assert np.concatenate(gradients) == pytest.approx(expected, abs=1e-5)


def test_minibatches_partition_the_rollout():
    sampler = MinibatchSampler(10, 4)
    sampler.shuffle_indices(rr.Stream(0))
    batches = [sampler.get_batch(index).tolist() for index in range(sampler.batch_count)]
    assert list(map(len, batches)) == [3, 3, 4]
    assert sorted(np.concatenate(batches)) == list(range(10)) != np.concatenate(batches).tolist()


@for_each_agent
@pytest.mark.parametrize("gamma", [1, 0.9])
def test_learning_is_invariant_to_reward_shift_and_scale(agent, gamma):
    agent = agent.replace(gamma=gamma)
    expected = run_uncompiled(LinearQuadratic(), agent)
    for shift, scale in ((100, 0.01), (-100, 100)):
        actual = run_uncompiled(LinearQuadratic(shift=shift, scale=scale), agent)
        for curve in ("reward", "rate_estimate"):
            assert (actual.curves(curve) - shift) / scale == pytest.approx(expected.curves(curve), rel=1e-4)
        assert actual.learner().values(STATES[0]) == pytest.approx(expected.learner().values(STATES[0]), rel=1e-3)


@for_each_agent
def test_constant_reward_rate_leaves_policy_unchanged(agent):
    learner = create_learner(agent.replace(entropy=0), Spaces(n_actions=2, n_states=1, timed=True))
    expected, durations = learner.values(0).copy(), np.random.default_rng(0).uniform(0.1, 3, 40)
    learn_steps(learner, [(0, 100.1 * duration, 0, duration, False) for duration in durations])
    assert np.array_equal(learner.values(0), expected)


@for_each_agent
@pytest.mark.parametrize("task", ["pendulum", LinearQuadratic()], ids=["discrete", "continuous"])
def test_exported_arrays_reproduce_frozen_policy(agent, task):
    learner = run_uncompiled(task, agent).learner()
    learner.compiled = False
    frozen = rr.freeze(learner, task)
    arrays = frozen.arrays()
    outputs = np.array([compute_exported_outputs(arrays, state) for state in STATES])
    assert np.ptp(outputs, axis=0).all()
    if task == "pendulum":
        assert outputs == pytest.approx(np.array([frozen.action_values(state) for state in STATES]), abs=1e-6)
    else:
        actions = arrays["action_low"] + (outputs.clip(-1, 1) + 1) / 2 * (arrays["action_high"] - arrays["action_low"])
        assert actions == pytest.approx(np.array([frozen(state) for state in STATES]), abs=1e-6)


@for_each_agent
def test_saved_agent_continues_exactly_and_queries_change_nothing(agent, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "compiled", False)
    live = rr.LiveAgent(agent, LinearQuadratic())
    live.start(STATES[0])
    for state in STATES:
        live.step(state, cost=state @ state)
    live.save(tmp_path / "saved.agent")
    restored = rr.LiveAgent.load(tmp_path / "saved.agent")
    for state in 2 * STATES:
        restored.values(-state)
        assert np.array_equal(restored.step(state, cost=state @ state), live.step(state, cost=state @ state))


@for_each_agent
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_run_that_overflows_counts_as_diverged(agent, create_random_model):
    for task in (LinearQuadratic(), create_random_model()):
        assert run_uncompiled(task, agent.replace(alpha=1e30)).diverged


@for_each_agent
def test_invalid_use_is_rejected(agent):
    with pytest.raises(rr.InputError, match="episodes terminate"):
        run_uncompiled(QuitOrContinue(), agent)
    with pytest.raises(rr.InputError, match="centering='simple' has no effect with eta=0"):
        agent.replace(eta=0, centering="simple")
    with pytest.raises(rr.InputError, match=r"hidden=\(1000000, 1000000\).* would need .* GB"):
        run_uncompiled(LinearQuadratic(), agent.replace(hidden=(10**6, 10**6)))


def test_rollout_too_large_for_memory_is_rejected():
    with pytest.raises(rr.InputError, match=r"rollout=1000000000000 would need .* GB"):
        run_uncompiled(LinearQuadratic(), rr.PPO(rollout=10**12))


@pytest.mark.parametrize(
    "agent",
    [rr.PPO(hidden=(), rollout=100, epochs=1, alpha=0.05), rr.StreamingActorCritic(hidden=(), alpha=0.02, lam=0)],
    ids=["ppo", "streaming"],
)
@pytest.mark.parametrize(("params", "best_action"), [({"gamma": 0.2}, 0), ({"gamma": 0.9}, 1), ({"eta": 0}, 1)])
def test_discount_decides_whether_to_terminate(agent, params, best_action):
    """Continuing forever is worth 1/(1 − 0.8γ), against 2 for terminating."""
    assert run_uncompiled(QuitOrContinue(), agent.replace(**params), 1000).learner().values(0).argmax() == best_action


@pytest.mark.parametrize("agent", [rr.PPO(rollout=512), rr.StreamingActorCritic()], ids=["ppo", "streaming"])
def test_learns_optimal_policy_with_masks_and_durations(agent, create_random_model):
    model = create_random_model(timed=True)
    setting = rr.run(model, agent.replace(hidden=(16,)), steps=60_000, runs=3, bins=6)[0]
    assert setting.samples("policy_rate") == pytest.approx(rr.solve(model).rate, rel=0.01)
    assert setting.metrics["rate_estimate"].mean == pytest.approx(setting.curves("reward")[:, -1].mean(), rel=0.05)


def test_streaming_agent_learns_optimal_linear_gain():
    task = LinearQuadratic()
    learner = rr.run(task, "streaming-actor-critic", steps=150_000, runs=1).learner()
    states = STATES / 5  # about the deviation under the optimal policy
    actions, expected = (
        np.array([learner.values(state).copy() for state in states]),
        -states @ task.compute_optimal_gain().T,
    )
    assert np.linalg.norm(actions - expected) < 0.3 * np.linalg.norm(expected)
