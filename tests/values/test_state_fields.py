"""The attributes in `state_fields` are sufficient to continue learning in a newly constructed object."""

import copy

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.jit.objects import iterate_objects
from rewardrate.values.features import DenseFeatures, MatrixFeatures, get_raw_features
from rewardrate.values.networks.optimizers import Adam
from rewardrate.values.stores import Linear, Table
from rewardrate.values.traces import create_traces

STATE_COUNT = 5
SPACES = rr.Spaces(2, None, 2, np.zeros(2), np.ones(2))


def copy_declared_state(source, target):
    for (_, source_object), (_, target_object) in zip(iterate_objects(source), iterate_objects(target), strict=True):
        for cls in type(source_object).__mro__:
            for name in vars(cls).get("state_fields", ()):
                setattr(target_object, name, copy.deepcopy(getattr(source_object, name)))


def create_value_function(kind, seed):
    """Return a value function with one column, whose shapes are fixed but whose features depend on `seed`."""
    rng = np.random.default_rng(seed)
    if kind == "table":
        return Table(STATE_COUNT, 1)
    if kind == "matrix":
        return Linear(MatrixFeatures(rng.random((STATE_COUNT, 3)), STATE_COUNT), 1, STATE_COUNT)
    if kind == "dense":
        return Linear(DenseFeatures(get_raw_features, np.zeros(2), bias=True), 1, None)
    # Both have 64 rows: 4 tilings of 4 × 4 cells, or 4 tilings of 10 × 10 cells hashed into 64.
    coding = rr.TileCoding(tilings=4, intervals=(3, 9)[seed], low=tuple(-rng.random(2)), max_features=64)
    return Linear(coding.build(SPACES), 1, None)


def train_traces(traces, handle, states, lam):
    for state in states:
        traces.accumulate(handle, 0, lam, 1.0)
        handle = traces.encode(state, 1 - handle)
        traces.apply_update(0.1 * (1 - traces.value(handle, 0)))
    return handle


@pytest.mark.parametrize("lam", [0.0, 0.5])
@pytest.mark.parametrize("kind", ["table", "matrix", "dense", "tiles"])
def test_declared_state_restores_traces_and_features(kind, lam):
    rng, is_finite = np.random.default_rng(0), kind in ("table", "matrix")
    states = rng.integers(STATE_COUNT, size=60) if is_finite else rng.random((60, 2))
    original, restored = (create_traces(create_value_function(kind, seed), lam) for seed in (0, 1))
    handle = train_traces(original, original.encode(states[0], 0), states[1:30], lam)
    copy_declared_state(original, restored)
    for traces in (original, restored):
        train_traces(traces, handle, states[30:], lam)
    assert original.export_arrays()["weights"].any()
    np.testing.assert_equal(restored.export_arrays(), original.export_arrays())


def test_declared_state_restores_adam():
    gradient = np.linspace(-1, 1, 16, dtype=np.float32)
    original, restored, weights = Adam(gradient), Adam(gradient), np.zeros((3, 16), np.float32)
    original.step(weights[0], gradient**2, 0.1)
    copy_declared_state(original, restored)
    original.step(weights[1], gradient, 0.1)
    restored.step(weights[2], gradient, 0.1)
    np.testing.assert_array_equal(weights[2], weights[1])
