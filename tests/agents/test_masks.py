"""Every agent honors every kind of mask.

In each task, selling pays 5 and is allowed only after restocking, which pays 0. A third action is never allowed. The
optimal rate is 5/2, and a target that ignores the mask gives R̄ a value above that.
"""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents import IntraOptionQ

pytestmark = pytest.mark.usefixtures("disable_compilation")  # of frozen policies

RESTOCK, SELL, STEAL = range(3)
REWARDS = (0.0, 5.0, 100.0)


class IntegerShop(rr.Task):
    n_states, n_actions = 2, 3

    def is_allowed(self, state, action):
        return action <= state

    def step(self, state, action, rng):
        return int(action == RESTOCK), REWARDS[action]


class HiddenIntegerShop(IntegerShop):
    def setup(self):
        self.stock = 0

    def is_allowed(self, state, action):
        return action <= self.stock

    def step(self, state, action, rng):
        self.stock = int(action == RESTOCK)
        return self.stock, REWARDS[action]


class RealShop(rr.Task):
    n_actions = 3
    low, high = (0.0,), (1.0,)

    def start(self, rng):
        return (0.0,)

    def is_allowed(self, state, action):
        return action <= state[0]

    def step(self, state, action, rng):
        return (1.0 * (action == RESTOCK),), REWARDS[action]


class RandomOffers(rr.Task):
    """One state, in which an action that pays 4 is available a quarter of the time. The optimal rate is 1."""

    n_states, n_actions = 1, 2

    def setup(self):
        self.offers = np.zeros(1, bool)

    def is_allowed(self, state, action):
        return action == 0 or self.offers[0]

    def step(self, state, action, rng):
        self.offers[0] = rng.random() < 0.25
        return 0, 4.0 * action


class MaskedUserAgent(rr.Agent):
    """Differential Q-learning in a table, on the first entry of a state."""

    def setup(self, spaces):
        self.mask, self.q, self.rate = spaces.action_mask, np.zeros((2, 3)), 0.0

    def values(self, state):
        return self.mask.apply_mask(self.q[int(np.asarray(state).sum())], state)

    def act(self, state, rng):
        return rr.epsilon_greedy(self.values(state), 0.1, rng)

    def learn(self, step, rng):
        delta = step.reward - self.rate + self.values(step.next_state).max() - self.values(step.state)[step.action]
        self.q[int(np.asarray(step.state).sum()), step.action] += 0.1 * delta
        self.rate += 0.1 * delta


NETWORK = {"hidden": (8,), "batch": 8, "update_every": 2, "target_every": 16, "alpha": 0.02, "gamma": 1, "eta": 1}
RATE_LEARNERS = {
    "auto": {},
    "differential-q": {"alpha": 0.2, "eta": 0.5},
    "rvi-q": {"alpha": 0.2},
    "r-learning": {"alpha": 0.2, "eta": 0.5},
    "q-learning": {"gamma": 1, "eta": 0.5, "behavior": (0.3, 0.3, 0.4), "scaling": True},
    "sarsa": {"gamma": 1, "eta": 0.2, "lam": 0.5, "temperature": 0.5},
    "differential-sarsa": {"epsilon": 0.2, "epsilon_decay": 0.99},
    "true-online-sarsa": {"lam": 0.5, "epsilon": 0.2, "epsilon_decay": 0.99},
    "tree-backup-q": {"alpha": 0.2, "lam": 0.5},
    "differential-actor-critic": {"actor_alpha": 0.1},
    "dqn": NETWORK,
}
SHOPS = IntegerShop, HiddenIntegerShop, RealShop


def run_agent(task, agent, steps=1500, compiled=False, **params):
    return rr.run(task, rr.agents.load(agent, **params), steps=steps, runs=1, workers=1, compiled=compiled)


@pytest.mark.parametrize("task", SHOPS)
@pytest.mark.parametrize("name", [*RATE_LEARNERS, MaskedUserAgent])
def test_agent_learns_masked_optimum(name, task):
    result = run_agent(task, name, **RATE_LEARNERS.get(name, {}))
    assert result[0].diverged == 0
    assert result.metrics["reward"].mean <= 2.5
    assert result.metrics["rate_estimate"].mean == pytest.approx(2.5, abs=0.2)
    frozen = rr.freeze(result)
    empty, stocked = ([0.0], [1.0]) if task is RealShop else (0, 1)
    assert (frozen.action(empty), frozen.action(stocked)) == (RESTOCK, SELL)
    assert np.isfinite(frozen.action_values(empty)).tolist() == [True, False, False]
    assert run_agent(task, frozen, steps=100).metrics["reward"].mean == 2.5
    if task is not RealShop:
        assert np.isfinite(result.values()[0]).tolist() == [[True, False, False], [True, True, False]]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("differential-dyna-q", {}),
        ("differential-q", {"centered": True, "alpha": 0.2}),
        ("differential-q", {"features": np.eye(2), "alpha": 0.2}),
        ("relative-q", {"gamma": 1}),
        ("rvi-q", {"reference": "first", "alpha": 0.2}),
        ("rvi-q", {"reference": "max", "alpha": 0.2}),
        ("rvi-q", {"reference": "exact-max", "alpha": 0.2}),
        ("rvi-q", {"reference": "min", "alpha": 0.2, "epsilon": 0.5}),
        ("q-learning", {"centering": "exact", "gamma": 0.8, "eta": 0.5}),
    ],
)
def test_tabular_variant_learns_masked_optimum(name, params):
    static, dynamic = (run_agent(task, name, **params) for task in (IntegerShop, HiddenIntegerShop))
    for result in (static, dynamic):
        assert result.metrics["rate_estimate"].mean == pytest.approx(2.5, abs=0.05)
        assert result.policy() == {0: RESTOCK, 1: SELL}


@pytest.mark.parametrize(
    ("task", "name"),
    [
        (IntegerShop, "differential-q"),
        (HiddenIntegerShop, "auto"),
        (HiddenIntegerShop, "r-learning"),
        (RealShop, "auto"),
        (RealShop, "sarsa"),
        (RealShop, "differential-td"),
    ],
)
def test_compiled_run_equals_uncompiled(task, name):
    first, second = (run_agent(task, name, 300, compiled, **RATE_LEARNERS.get(name, {})) for compiled in (False, True))
    assert second[0].curves("rate_estimate") == pytest.approx(first[0].curves("rate_estimate"), abs=1e-9)


def test_compiled_dqn_replays_masks():
    assert run_agent(RealShop, "dqn", 3000, True, **NETWORK).metrics["rate_estimate"].mean == pytest.approx(
        2.5, abs=0.2
    )


@pytest.mark.parametrize(
    ("name", "params"), [("auto", {}), ("differential-q", {"centered": True}), ("r-learning", {"epsilon": 0.5})]
)
def test_mask_that_varies_within_a_state(name, params):
    result = run_agent(RandomOffers, name, 10_000, **params)
    assert result[0].curves("rate_estimate")[0, 50:].mean() == pytest.approx(1, abs=0.1)
    frozen = rr.freeze(result)
    assert [frozen.action(0, action_mask=mask) for mask in ([1, 0], [1, 1])] == [0, 1]
    with pytest.raises(rr.InputError, match="action_mask is required"):
        frozen.action(0)


def test_auto_grows_its_table_of_masks():
    class ManyMasks(rr.Task):
        """Each of 40 actions is available with probability ½, except action 0, which always is."""

        n_states, n_actions = 1, 40

        def setup(self):
            self.available = np.ones(40, bool)

        def is_allowed(self, state, action):
            return self.available[action]

        def step(self, state, action, rng):
            for other_action in range(1, 40):
                self.available[other_action] = rng.random() < 0.5
            return 0, 1.0

    assert run_agent(ManyMasks, "auto", 600).learner().model.states.row_count == 602


@pytest.mark.parametrize("task", SHOPS)
@pytest.mark.parametrize("behavior", [None, (0.2, 0.2, 0.6)])
def test_prediction_renormalizes_policies(task, behavior):
    """The target sells with probability 0.6/0.8 where it can, so 3 steps in 7 are sales."""
    result = run_agent(task, "differential-td", 10_000, target=(0.2, 0.6, 0.2), behavior=behavior, alpha=0.05)
    assert result[0].curves("rate_estimate")[0, 50:].mean() == pytest.approx(15 / 7, abs=0.05)


@pytest.mark.parametrize("task", SHOPS)
@pytest.mark.parametrize("name", ["tree-backup-td", "diff-gq1"])
def test_expected_target_is_renormalized(name, task):
    result = run_agent(task, name, 1000, target=(0.2, 0.6, 0.2), behavior=(0.2, 0.2, 0.6), alpha=0.1)
    assert result.metrics["rate_estimate"].mean == pytest.approx(15 / 7, abs=0.01)


@pytest.mark.parametrize("task", SHOPS)
def test_behavior_without_an_allowed_action_is_rejected(task):
    with pytest.raises(rr.InputError, match="probability 0 to every action"):
        run_agent(task, "differential-q", behavior=(0, 1, 0))


def test_options_need_a_static_mask():
    assert run_agent(IntegerShop, IntraOptionQ(options=[], eta=0.5)).learner().policy() == {0: RESTOCK, 1: SELL}
    with pytest.raises(rr.InputError, match="action_mask"):
        run_agent(HiddenIntegerShop, IntraOptionQ(options=[]))


@pytest.mark.parametrize(("task", "compiled"), [(IntegerShop, False), (HiddenIntegerShop, False), (RealShop, True)])
def test_masked_action_is_an_error(task, compiled):
    class Thief(rr.Agent):
        def act(self, state, rng):
            return STEAL

        def learn(self, step, rng):
            pass

    with pytest.raises(rr.InputError, match=r"action 2, which .* does not allow; see spaces\.action_mask"):
        run_agent(task, Thief, compiled=compiled)


@pytest.mark.parametrize("task", SHOPS)
def test_state_without_an_allowed_action_is_an_error(task):
    class Stuck(task):
        def is_allowed(self, state, action):
            return super().is_allowed(state, action) and np.sum(state) == 0

    with pytest.raises(rr.InputError, match=r"allows no(ne| action)"):
        run_agent(Stuck, "differential-q")


def test_allowed_and_is_allowed_both_apply():
    class Closed(IntegerShop):
        allowed = np.array([[True, True, True], [True, False, True]])

    assert run_agent(Closed, "differential-q", 100).metrics["reward"].mean == 0


def test_animation_honors_a_dynamic_mask(tmp_path):
    rr.plots.animate(run_agent(RealShop, rr.DifferentialQ(epsilon=1), 10), tmp_path / "shop.gif", steps=20)
    assert (tmp_path / "shop.gif").stat().st_size > 0


def test_policy_learned_without_a_mask_honors_a_later_one():
    class OpenShop(IntegerShop):
        def is_allowed(self, state, action):
            return True

    frozen = rr.freeze(run_agent(OpenShop, "auto"))
    assert frozen.action(0) == STEAL
    assert frozen.action(0, action_mask=[1, 1, 0]) == SELL
    assert run_agent(IntegerShop, frozen, steps=100).metrics["reward"].mean == 2.5
