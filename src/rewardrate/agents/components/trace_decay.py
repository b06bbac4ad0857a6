"""The trace decay λ: a constant, or a function of the state. Traces decay by λ(S) before x(S) is added to them."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from rewardrate.common.memory import make_readonly_view
from rewardrate.common.parameters import Bounds, Probability, validate_parameter
from rewardrate.engine.spaces import Spaces, State
from rewardrate.errors import InputError, OutOfRangeError
from rewardrate.jit.objects import JitObject
from rewardrate.jit.primitives import as_index, check_type

Lambda = Annotated[float, Bounds(0, 1, "[)")]
StateLambda = Lambda | tuple[Probability, ...] | Callable[[Any], float]


class TraceDecay(JitObject):
    """A constant λ, and the interface of the others. `upper_bound` is at least λ(s) in every state."""

    def __init__(self, upper_bound: float = 0.0) -> None:
        self.upper_bound = upper_bound

    def get_lambda(self, state: State) -> float:
        return self.upper_bound


class TabularTraceDecay(TraceDecay):
    def __init__(self, lambdas: tuple[float, ...]) -> None:
        super().__init__(max(lambdas))
        self.lambdas = make_readonly_view(np.array(lambdas))

    def get_lambda(self, state: State) -> float:
        return float(self.lambdas[as_index(state)])


class FunctionTraceDecay(TraceDecay):
    """λ(s) is `function(s)`, for real-valued states."""

    def __init__(self, function: Callable[[State], float]) -> None:
        super().__init__(1.0)
        self.function = function

    def get_lambda(self, state: State) -> float:
        lam = float(check_type(self.function(state), "a number", "the result of lam"))
        if not 0 <= lam <= 1:
            raise OutOfRangeError("lam returned {}; expected a number in [0, 1]", lam)
        return lam


def check_lambda(lam: StateLambda) -> None:
    """A λ of 1 in every state never decays a trace."""
    if isinstance(lam, tuple) and min(lam, default=1) == 1:
        raise InputError(f"lam must be a number in [0, 1), or below 1 in at least one state, not {lam!r:.60}")


def create_trace_decay(lam: StateLambda, spaces: Spaces) -> TraceDecay:
    """Return the decay for the parameter `lam`: a number, one number per state, or a function of the state."""
    if callable(lam):
        if spaces.n_states is None:
            return FunctionTraceDecay(lam)
        lam = tuple(validate_parameter(f"lam({state})", lam(state), Probability) for state in range(spaces.n_states))
        check_lambda(lam)
    if not isinstance(lam, tuple):
        return TraceDecay(lam)
    if spaces.n_states is None:
        raise InputError(f"lam has {len(lam)} entries, and this task's states are real-valued; pass a function")
    if len(lam) != spaces.n_states:
        raise InputError(f"lam needs one entry for each of the task's states ({spaces.n_states}), not {len(lam)}")
    return TabularTraceDecay(lam)
