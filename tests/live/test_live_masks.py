import numpy as np
import pytest

import rewardrate as rr
from rewardrate.gym import TaskEnv

NETWORK = {"hidden": (4,), "batch": 4, "buffer": 16, "update_every": 2}


class Tank(rr.Task):
    """Action 1 drains the tank, and is allowed above half its capacity."""

    n_actions = 2
    low, high = (0.0,), (1.0,)

    def setup(self):
        self.thresholds, self.next_state = np.array([0.0, 0.5]), np.zeros(1)

    def start(self, rng):
        return (0.0,)

    def is_allowed(self, state, action):
        return state[0] >= self.thresholds[action]

    def step(self, state, action, rng):
        self.next_state[0] = min(1.0, state[0] - self.thresholds[action] + 0.3 * rng.random())
        return self.next_state, 1.0 * action


class HiddenTank(Tank):
    def step(self, state, action, rng):
        thresholds = self.thresholds
        thresholds[1] = rng.random()
        return (rng.random(),), 1.0 * action


def feed_steps(live, first_index, last_index):
    """Pass in observations and masks that depend only on the step's index, and return the actions."""
    actions = []
    for index in range(first_index, last_index):
        observation = index * index % 5 if live.spaces.n_states else [index * index % 5 / 5]
        mask = [(1 + index % 7) >> bit & 1 for bit in range(3)]
        if live.action is None:
            actions.append(live.start(observation, action_mask=mask))
        else:
            actions.append(live.step(observation, index % 3 + live.action, action_mask=mask))
        assert mask[actions[-1]]
    return actions


@pytest.mark.usefixtures("disable_compilation")
@pytest.mark.parametrize("states", [{"n_states": 5}, {"low": [0], "high": [1]}], ids=["integer", "real"])
@pytest.mark.parametrize(
    "agent",
    [
        rr.Auto(),
        rr.DifferentialQ(),
        rr.DifferentialSarsa(lam=0.5),
        rr.DQN(**NETWORK),
        rr.RVIQ(reference="max"),
        rr.DifferentialTD(behavior=(0.2, 0.3, 0.5)),
        rr.agents.RLearning(),
        rr.agents.DifferentialActorCritic(),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_masked_agent_resumes_exactly(agent, states, tmp_path):
    original, restored = (rr.LiveAgent(agent, n_actions=3, masked=True, **states) for _ in range(2))
    for index in range(0, 100, 20):
        assert feed_steps(restored, index, index + 20) == feed_steps(original, index, index + 20)
        assert restored.reward_rate == original.reward_rate
        restored.values(0 if "n_states" in states else [0.0], action_mask=[0, 0, 1])  # must change nothing
        restored.save(tmp_path / "agent")
        restored = rr.LiveAgent.load(tmp_path / "agent")


@pytest.mark.parametrize("task", [Tank, HiddenTank])
def test_live_agent_equals_run(task):
    env, live = TaskEnv(task), rr.LiveAgent("differential-q", task)
    observation, info = env.reset(seed=0)
    action = live.start(observation, action_mask=info["action_mask"])
    for _ in range(200):
        observation, reward, _, _, info = env.step(action)
        assert "action_taken" not in info
        action = live.step(observation, reward, action_mask=info["action_mask"] if task is HiddenTank else None)
    result = rr.run(task, "differential-q", steps=200, runs=1, compiled=False)
    assert live.reward_rate == pytest.approx(result.metrics["rate_estimate"].mean, 1e-12)
    assert np.isfinite(live.values(observation)).tolist() == env.action_masks().tolist()
    assert live.freeze().action([0.9], action_mask=[0, 1]) == 1


@pytest.mark.usefixtures("disable_compilation")
def test_mask_is_required_unless_the_task_determines_it(tmp_path):
    with pytest.raises(rr.InputError, match="action_mask is required"):
        rr.LiveAgent("auto", HiddenTank).start([0.0])
    rr.LiveAgent("auto", Tank).save(tmp_path / "agent")
    with pytest.raises(rr.InputError, match="action_mask is required"):
        rr.LiveAgent.load(tmp_path / "agent").start([0.0])
    live = rr.LiveAgent.load(tmp_path / "agent", mask_task=Tank)
    assert live.values([0.2]).tolist() == [0, -np.inf]


@pytest.mark.usefixtures("disable_compilation")
def test_learn_bootstraps_from_allowed_actions():
    live = rr.LiveAgent(rr.QLearning(alpha=1, gamma=0.5), n_states=2, n_actions=2, masked=True)
    live.learn(1, 1, 0, 8.0, action_mask=[1, 1], next_action_mask=[1, 0])
    live.learn(0, 0, 1, 1.0, action_mask=[1, 0], next_action_mask=[1, 0])
    assert live.values(0).tolist() == [1, -np.inf]  # and not 1 + 0.5 × 8
    with pytest.raises(rr.InputError, match="does not allow action 1"):
        live.step(0, 1.0, action=1, action_mask=[1, 1])


@pytest.mark.usefixtures("disable_compilation")
@pytest.mark.parametrize(
    ("masked", "mask", "message"),
    [
        (True, [0, 0], "no action is allowed"),
        (True, [1], "for each of 2 actions"),
        (True, [0, -np.inf], "a 0 or 1"),
        (False, [1, 0], "masked=True"),
    ],
)
def test_invalid_mask_leaves_agent_unchanged(masked, mask, message):
    live = rr.LiveAgent("differential-q", n_states=2, n_actions=2, masked=masked)
    live.start(0, action_mask=[1, 1])
    with pytest.raises(rr.InputError, match=message):
        live.step(1, 1.0, action_mask=mask)
    assert live.steps == 0
    live.step(1, np.ones(1), action_mask=[1, 1])
    assert live.reward_rate == 0.025 * 0.125
