"""Tasks that declare a finite model, which defines both the simulator and the exact solution."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rewardrate.common.arrays import Bools
from rewardrate.common.memory import make_readonly_view
from rewardrate.engine.code_inspection import list_user_members
from rewardrate.engine.model_simulator import create_model_simulator
from rewardrate.engine.spaces import Spaces
from rewardrate.engine.task import Simulator, Task
from rewardrate.engine.task_attributes import FINITE_TASK_ATTRIBUTES, check_no_ignored_attributes
from rewardrate.errors import InputError
from rewardrate.mdp.model import MDP

Outcomes = Iterable[tuple[float, int, float]]  # probability, next state, reward

_IGNORED_ATTRIBUTES = FINITE_TASK_ATTRIBUTES | dict.fromkeys(
    ("setup", "start", "is_allowed", "duration", "terminated", "truncated", "metric_names"),
    "a FiniteTask samples from its model; put this in the MDP that `declare` returns, or subclass rr.Task",
)


class FiniteTask(Task):
    """A task with a known model. Subclass it with parameters and `declare`."""

    def declare(self) -> MDP:
        """Return the model, before `shift` and `scale` are applied."""
        raise NotImplementedError(f"{type(self).__name__} must define the method `declare`, which returns an MDP")

    def idle_states(self) -> Bools | None:
        """Return a mask of the states in which all actions are equivalent and need no off-policy correction."""
        return None

    @property
    def model(self) -> MDP:
        """The model with `shift` and `scale` applied to its rewards."""
        return self._transform_rewards(self.declare())

    def build(self) -> tuple[Simulator, Spaces]:
        if type(self).step is not Task.step:
            raise InputError(
                f"{type(self).__name__}.step would never be called, since a FiniteTask samples from its model; "
                "override `declare`, or subclass rr.Task"
            )
        check_no_ignored_attributes(self, _IGNORED_ATTRIBUTES)
        mdp = self.declare()
        self._check_matches_model(mdp)
        simulator = create_model_simulator(mdp, records_metrics=True)
        vars(simulator)["source"] = _TaskReference(self)
        return simulator, Spaces(
            mdp.n_actions,
            mdp.n_states,
            allowed=None if mdp.n_pairs == mdp.n_states * mdp.n_actions else make_readonly_view(mdp.allowed),
            action_independent_states=self.idle_states(),
            objective=mdp.objective,
            timed=mdp.duration is not None,
            model=self._transform_rewards(mdp),
        )

    def _check_matches_model(self, mdp: MDP) -> None:
        """Raise InputError if the user set an attribute that the model also has, to another value."""
        for name in ("objective", "n_states", "n_actions", "allowed"):
            expected = getattr(mdp, name) if name in {*list_user_members(type(self)), *vars(self)} else None
            if expected is not None and not np.array_equal(getattr(self, name), expected):
                check_no_ignored_attributes(self, {name: f"the MDP that `declare` returns defines its own {name}"})

    def _transform_rewards(self, mdp: MDP) -> MDP:
        if (self.scale, self.shift) == (1, 0):
            return mdp
        shift = mdp.sign * self.shift * (1 if mdp.duration is None else mdp.duration)
        return dataclasses.replace(mdp, reward=mdp.reward * self.scale + shift)


class ModelTask(FiniteTask):
    """A task defined by an existing `MDP`."""

    def __init__(self, mdp: MDP, name: str = "model", *, shift: float = 0.0, scale: float = 1.0) -> None:
        self.mdp, self.name = mdp, name
        super().__init__(shift=shift, scale=scale)

    def declare(self) -> MDP:
        return self.mdp

    def __repr__(self) -> str:
        return f"ModelTask({self.mdp!r}, {self.name!r}, shift={self.shift}, scale={self.scale})"


class _TaskReference(NamedTuple):
    """Hides a task from the compiler. As a direct attribute, each task class would recompile the simulator."""

    task: FiniteTask


def get_source_task(simulator: Simulator) -> Simulator:
    """Return the finite task that built `simulator`, or else `simulator`, which is usually a copy of its task."""
    source = vars(simulator).get("source")
    return source.task if isinstance(source, _TaskReference) else simulator


def tabulate_mdp(
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    list_outcomes: Callable[[int, int], Outcomes],
    start: ArrayLike | None = None,
) -> MDP:
    """Return the model with these labels whose outcomes are `list_outcomes(state index, action index)`."""
    rows = [
        (state, action, next_state, probability, reward)
        for state in range(len(states))
        for action in range(len(actions))
        for probability, next_state, reward in list_outcomes(state, action)
    ]
    return MDP.from_outcomes(*zip(*rows, strict=True), states=states, actions=actions, start=start)
