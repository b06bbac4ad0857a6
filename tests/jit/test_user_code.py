"""User-defined agents and tasks: redefinition, fingerprints and error messages."""

import re
import runpy
from collections import deque
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import rewardrate as rr
from rewardrate.jit.fingerprints import compute_fingerprint

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTEBOOK_CELL = """
import numpy as np
import rewardrate as rr

PRICE = 1.0

def compute_reward():
    return PRICE * {factor}

class ConstantRewardTask(rr.Task):
    n_states, n_actions = 1, 1

    def step(self, state, action, rng):
        return 0, compute_reward()
"""


class NoOpAgent(rr.Agent):
    def setup(self, spaces):
        self.q, self.count, self.names = np.zeros((3, 2)), 0, ["a"]

    def act(self, state, rng):
        return 0

    def learn(self, step, rng):
        pass


class CycleTask(rr.Task):
    n_states, n_actions = 3, 2

    def step(self, state, action, rng):
        return (state + 1) % 3, 1.0


def measure_reward(task):
    return rr.run(task, NoOpAgent(), steps=2, runs=1).metrics["reward"].mean


def test_example_agent_matches_built_in_agent():
    example_agent = runpy.run_path(EXAMPLES / "own_agent.py")["MyDifferentialQ"]()
    actual, expected = (
        rr.run("access-control", agent, steps=5000, runs=2) for agent in (example_agent, "differential-q")
    )
    assert actual.values() == pytest.approx(expected.values())
    assert actual.metrics["policy_rate"] == expected.metrics["policy_rate"]


def test_redefined_class_function_or_global_is_recompiled():
    notebook = {"__name__": "__main__"}
    exec(NOTEBOOK_CELL.format(factor=2), notebook)
    assert measure_reward(notebook["ConstantRewardTask"]()) == 2
    exec(NOTEBOOK_CELL.format(factor=3), notebook)
    assert measure_reward(notebook["ConstantRewardTask"]()) == 3
    notebook["PRICE"] = 10.0
    assert measure_reward(notebook["ConstantRewardTask"]()) == 30
    exec("def compute_reward(): return -1.0", notebook)
    assert measure_reward(notebook["ConstantRewardTask"]()) == -1


def test_edited_file_is_reloaded(tmp_path):
    for factor in (2, 3):  # equal file size and mtime in seconds, so a .pyc file would be stale
        (tmp_path / "task.py").write_text(NOTEBOOK_CELL.format(factor=factor))
        assert measure_reward(f"{tmp_path / 'task.py'}:ConstantRewardTask") == factor


def test_fingerprint_is_preserved_by_cloudpickle():
    notebook = {"__name__": "__main__"}
    exec(NOTEBOOK_CELL.format(factor=2), notebook)
    expected, pickled = (
        compute_fingerprint(notebook["ConstantRewardTask"]()),
        cloudpickle.dumps(notebook["ConstantRewardTask"]()),
    )
    exec(NOTEBOOK_CELL.format(factor=3), notebook)
    assert compute_fingerprint(notebook["ConstantRewardTask"]()) != expected
    assert compute_fingerprint(cloudpickle.loads(pickled)) == expected
    assert measure_reward(cloudpickle.loads(pickled)) == 2


def test_properties_keywords_defaults_and_printing_compile(capfd):
    class PrintingTask(CycleTask):
        prices = (1.0, 2.0, 4.0)

        @property
        def max_price(self):
            return self.prices[-1]

        def get_price(self, state, markup=1.0):
            return self.prices[state] * markup

        def step(self, state, action, rng):
            print("state", state)
            return state + 1, self.get_price(state) + self.get_price(state, markup=10.0) + self.max_price

    assert measure_reward(PrintingTask()) == (15 + 26) / 2
    assert "state 1" in capfd.readouterr().out


def read_out_of_bounds(table):
    return table[5, 0]


def count_recursively(n):
    return count_recursively(n - 1) if n else 0


def assign_float_to_integer(self, step, rng):
    self.count += 0.5


def rebind_array(self, step, rng):
    self.q = self.q + 1


def assign_new_attribute(self, step, rng):
    self.last = 1


def assign_class_attribute(self, step, rng):
    self.rate = 1.0


def override_methods(base, **methods):
    for name, method in methods.items():
        method.__name__, method.__qualname__ = name, f"Custom.{name}"
    return type("Custom", (base,), methods)()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"act": lambda self, state, rng: 0.5}, "the agent's act must be an integer, not float"),
        ({"act": lambda self, state, rng: None}, "the agent's act must be an integer, not none"),
        ({"act": lambda self, state, rng: 2}, "act returned action 2, outside 0 to 1"),
        ({"act": lambda self, state, rng: int(read_out_of_bounds(self.q))}, "Custom.act raised IndexError"),
        ({"act": lambda self, state, rng: self.qq[state].argmax()}, "Custom.act cannot be compiled.*did you mean 'q'"),
        ({"act": lambda self, state, rng: len(self.names)}, "Custom.act cannot be compiled.*'names' has type list"),
        (
            {"act": lambda self, state, rng: len(re.findall("a", "b"))},
            "Custom.act cannot be compiled.*compiled = False",
        ),
        ({"act": lambda self, state: 0}, "Custom.act .*arguments"),
        ({"act": lambda self, state, rng: np.random.randint(2)}, "Custom.act draws from a global generator"),  # noqa: NPY002
        ({"act": lambda self, state, rng: count_recursively(state)}, "count_recursively is recursive"),
        ({"learn": assign_float_to_integer}, "Custom.learn assigns float64 to 'count'"),
        ({"learn": rebind_array}, r"Custom.learn: .*self.q\[:\] ="),
        ({"learn": assign_new_attribute}, "Custom.learn cannot be compiled.*created in `setup`"),
        ({"learn": assign_class_attribute}, "Custom.learn cannot be compiled.*'rate', which must be initialized"),
        ({"values": lambda self, state: 1.0}, "the agent's values returns must be an array"),
    ],
)
def test_invalid_agent_raises_one_line_error(methods, message):
    with pytest.raises(rr.InputError, match=message) as exception_info:
        rr.run(CycleTask(), override_methods(NoOpAgent, **methods), steps=10, runs=1)
    assert "\n" not in str(exception_info.value)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self, state, action, rng: (state + 1, 0.0), "step returned state 3, outside 0 to 2"),
        (lambda self, state, action, rng: (0.5, 0.0), "step must be an integer"),
        (lambda self, state, action, rng: 1.0, "step returns must be a pair"),
        (lambda self, state, action, rng: (0, "1"), "step must be a number"),
        (lambda self, state, action, rng: (0, np.nan), "step returned the reward nan"),
    ],
)
def test_invalid_step_result_raises(step, message, compiled):
    with pytest.raises(rr.InputError, match=message):
        rr.run(override_methods(CycleTask, step=step), NoOpAgent(), steps=10, runs=1, compiled=compiled)


@pytest.mark.parametrize(("state", "message"), [([0, np.inf], "entry 1 is inf"), ([0.5], "of 1 numbers, not 2")])
def test_interpreted_task_state_is_validated(state, message):
    class InterpretedTask(rr.Task):
        compiled, n_actions, low, high = False, 1, (0, 0), (1, 1)

        def start(self, rng):
            return np.array([1e200, 0])  # finite, but its square overflows

        def step(self, _, action, rng):
            return np.array(state), 0.0

    with pytest.raises(rr.InputError, match=message):
        rr.run(InterpretedTask(), NoOpAgent(), steps=1, runs=1, compiled=False)


def test_values_of_wrong_length_raise():
    with pytest.raises(rr.InputError, match="returned length 1, expected 2"):
        rr.run(
            CycleTask(),
            override_methods(NoOpAgent, values=lambda self, state: np.zeros(1)),
            steps=1,
            runs=1,
            compiled=False,
        )


def test_masked_action_raises():
    class MaskedTask(CycleTask):
        allowed = ((1, 1), (0, 1), (1, 1))

    with pytest.raises(rr.InputError, match="action 0, which state 1 does not allow"):
        rr.run(MaskedTask(), NoOpAgent(), steps=10, runs=1)


def test_uncompiled_error_preserves_traceback():
    agent = override_methods(NoOpAgent, act=lambda self, state, rng: read_out_of_bounds(self.q))
    with pytest.raises(IndexError) as exception_info:
        rr.run(CycleTask(), agent, steps=10, runs=1, compiled=False)
    assert exception_info.traceback[-1].name == "read_out_of_bounds"


def test_unused_or_missing_methods_raise():
    with pytest.raises(rr.InputError, match=r"Custom\.learn would never be called"):
        rr.run(CycleTask(), override_methods(rr.DifferentialQ, learn=lambda self, step, rng: None))
    with pytest.raises(rr.InputError, match="needs the method `act`"):
        rr.run(CycleTask(), rr.Agent())
    with pytest.raises(rr.InputError, match="must set n_actions"):
        rr.run(rr.Task(), NoOpAgent())
    with pytest.raises(rr.InputError, match=r"Custom\.step would never be called"):
        rr.run(override_methods(rr.tasks.TwoLoop, step=lambda self, state, action, rng: (0, 0.0)), NoOpAgent())


def test_arrays_sharing_memory_raise():
    class AliasingAgent(NoOpAgent):
        def setup(self, spaces):
            self.q = np.zeros((3, 2))
            self.first_row = self.q[0]

    with pytest.raises(rr.InputError, match="share memory"):
        rr.run(CycleTask(), AliasingAgent())


def test_nan_in_agent_array_counts_as_divergence():
    class NanAgent(NoOpAgent):
        def learn(self, step, rng):
            self.q[0, 0] = np.nan

    assert rr.run(CycleTask(), NanAgent(), steps=10, runs=2)[0].diverged == 2


@pytest.mark.parametrize(
    "create_object", [lambda n: SimpleNamespace(price=n), Fraction, stats.poisson, lambda n: deque([n])]
)
def test_fingerprint_depends_on_library_object_state(create_object):
    assert (
        compute_fingerprint(create_object(2))
        == compute_fingerprint(create_object(2))
        != compute_fingerprint(create_object(3))
    )


def test_fingerprint_distinguishes_repeated_references():
    first, second = [1], [2]
    assert compute_fingerprint([first, second, first]) != compute_fingerprint([first, second, second])


def test_fingerprint_covers_code_of_class_defined_by_exec():
    namespaces = {factor: {} for factor in (1, 2)}
    for factor, namespace in namespaces.items():
        exec(NOTEBOOK_CELL.format(factor=factor), namespace)
    assert compute_fingerprint(namespaces[1]["ConstantRewardTask"]) != compute_fingerprint(
        namespaces[2]["ConstantRewardTask"]
    )


def test_compiled_method_cannot_reach_global_generator_through_closure():
    import numpy

    with pytest.raises(rr.InputError, match="draws from a global generator"):
        rr.run(CycleTask(), override_methods(NoOpAgent, act=lambda self, state, rng: numpy.random.randint(2)))  # noqa: NPY002


def test_tabular_agent_on_real_valued_states_raises():
    class TabularAgent(rr.Agent):
        def setup(self, spaces):
            self.q = np.zeros((spaces.n_states, spaces.n_actions))

    with pytest.raises(rr.InputError, match="states are real-valued"):
        rr.run("puck-world", TabularAgent())


@pytest.mark.parametrize("names", [("two-loop", "rule.py"), ("queue.py", "auto")])
def test_file_reference_without_class_name_raises(names):
    with pytest.raises(rr.InputError, match=r"as in \w+\.py:Class"):
        rr.run(*names)


def test_model_mutation_does_not_affect_later_runs():
    class ModelMutatingAgent(rr.Agent):
        def setup(self, spaces):
            spaces.model.expected_reward[:] = -1

        def act(self, state, rng):
            return 0

        def learn(self, step, rng):
            pass

    rr.run("two-loop", ModelMutatingAgent(), steps=5, runs=1, compiled=False)
    assert rr.run("two-loop", "differential-q", steps=5, runs=1, compiled=False).metrics["policy_rate"].mean > 0
