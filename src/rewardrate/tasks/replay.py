"""Replays a log of transitions as a task, for off-policy learning."""

from __future__ import annotations

import dataclasses
import os
from typing import Literal

import numpy as np

from rewardrate.common.arrays import Ints
from rewardrate.common.memory import check_memory_capacity, make_readonly_view
from rewardrate.engine.spaces import LogSpaces, Spaces
from rewardrate.engine.task import Simulator
from rewardrate.jit.primitives import as_index
from rewardrate.jit.random import Stream
from rewardrate.mdp.estimation.fitting import fit
from rewardrate.mdp.estimation.pessimism import MIN_ROW_COUNT
from rewardrate.mdp.io.log_table import Log, read_log
from rewardrate.mdp.io.tabular.table import Source
from rewardrate.mdp.model import MDP
from rewardrate.mdp.numerics.csr import expand_row_indices
from rewardrate.tasks.finite import ModelTask

_BYTES_PER_ROW = 100  # of a log and its copies while a replay is built


class LogSimulator(Simulator):
    """Replays the rows cyclically. A step is truncated if its next state differs from the state of the next row."""

    def __init__(self, log: Log, random_start: bool) -> None:
        self.state, self.action, self.next_state = map(make_readonly_view, (log.state, log.action, log.next_state))
        self.reward = make_readonly_view(-log.reward if log.objective == "cost" else log.reward)
        self.durations = make_readonly_view(np.ones(len(log)) if log.duration is None else log.duration)
        self.row = -1 if random_start else 0  # −1 until `start` samples a row
        self.duration, self.truncated = 1.0, False

    def start(self, rng: Stream) -> int:
        if self.row < 0:
            self.row = rng.integers(len(self.state))
        return as_index(self.state[self.row])

    def get_executed_action(self, action: int) -> int:
        return as_index(self.action[as_index(self.row)])

    def step(self, state: int, action: int, rng: Stream) -> tuple[int, float]:
        row = as_index(self.row)
        self.row = row + 1 if row + 1 < len(self.state) else 0
        self.duration, self.truncated = self.durations[row], self.state[as_index(self.row)] != self.next_state[row]
        return as_index(self.next_state[row]), self.reward[row]


class Replay(ModelTask):
    """A log (a path, a DataFrame or a `Log`) replayed cyclically. Its actions replace the agent's.

    Only the state-action pairs that `fit` would use are replayed and allowed; `gaps` describes the others. Each run
    begins at a random row, or with `begin="first"` at the first. The reward rate of a run is that of the log. Policies
    and the optimum are evaluated in the log's empirical model, which overestimates a policy learned from the same
    log: report the rate from `fit`.
    """

    begin: Literal["anywhere", "first"] = "anywhere"

    def __init__(self, log: Source | Log, name: str = "a log", **params: object) -> None:
        full_log = read_log(log)
        fitted = fit(full_log)
        modeled_log = _restrict_log_to_model(_expand_counts(full_log), fitted.mdp)
        pair_indices = _get_pair_indices(fitted.mdp, modeled_log)
        row_counts = np.bincount(pair_indices, minlength=fitted.mdp.n_pairs)
        max_count_in_state = np.maximum.reduceat(row_counts, fitted.mdp.pair_start[:-1])[fitted.mdp.pair_state]
        is_supported = (row_counts >= np.minimum(max_count_in_state, MIN_ROW_COUNT)) | (fitted.weights > 0)
        self.log, self.gaps = modeled_log.select_rows(is_supported[pair_indices]), fitted.gaps
        name = os.path.basename(log) if isinstance(log, str | os.PathLike) else name
        super().__init__(fitted.mdp.select_pairs(is_supported), f"{name} (replayed, and scored by its own counts)")
        self._set_parameters(params)

    def build(self) -> tuple[Simulator, Spaces]:
        spaces = super().build()[1]
        row_counts = np.zeros((self.mdp.n_states, self.mdp.n_actions))
        np.add.at(row_counts, (self.log.state, self.log.action), 1)
        return LogSimulator(self.log, self.begin == "anywhere"), LogSpaces(**vars(spaces), rows=row_counts)

    def __repr__(self) -> str:
        return f"Replay({self.log!r})"


def _expand_counts(log: Log) -> Log:
    """Return a row for each counted transition. Counted rows have no order, so they are shuffled with a fixed seed."""
    if log.count is None:
        return log
    check_memory_capacity(_BYTES_PER_ROW * float(log.count.sum()), f"replaying {log.count.sum():,} counted transitions")
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(log.state)), log.count))
    return dataclasses.replace(log, count=None).select_rows(rows)


def _restrict_log_to_model(log: Log, mdp: MDP) -> Log:
    """Return the rows of `log` whose transitions are in `mdp`, with the state indices of `mdp`."""
    index_by_label = {label: index for index, label in enumerate(mdp.states)}
    indices = np.array([index_by_label.get(label, -1) for label in log.states])
    log = dataclasses.replace(log, states=mdp.states, state=indices[log.state], next_state=indices[log.next_state])
    model_transitions = expand_row_indices(mdp.outcome_start) * mdp.n_states + mdp.next_state
    log_transitions = _get_pair_indices(mdp, log) * mdp.n_states + log.next_state
    is_valid = (log.state >= 0) & (log.next_state >= 0) & mdp.allowed[log.state, log.action]
    return log.select_rows(is_valid & np.isin(log_transitions, model_transitions))


def _get_pair_indices(mdp: MDP, log: Log) -> Ints:
    """Return the index in `mdp` of each row's state-action pair."""
    pair_indices = np.cumsum(mdp.allowed).reshape(mdp.allowed.shape) - 1
    return np.asarray(pair_indices[log.state, log.action])
