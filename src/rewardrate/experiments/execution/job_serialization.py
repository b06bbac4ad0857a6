"""Serializing trials for worker processes, and verifying that those run the same code."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from rewardrate.common.code_references import classify_package, get_package_name
from rewardrate.common.hashing import Dependencies, hash_value
from rewardrate.common.parameters import Parameterized
from rewardrate.engine.seeding import share_global_generators
from rewardrate.errors import InputError
from rewardrate.experiments.config.trial import RunConfig, Trial
from rewardrate.experiments.execution.jobs import Job
from rewardrate.experiments.execution.task_instance import TaskInstance
from rewardrate.experiments.execution.trial_runner import ProgressCallback, TrialRunner, ignore_progress
from rewardrate.experiments.run_data import RunData
from rewardrate.jit.fingerprints import compute_source_hash

_RUNNER_CACHE_SIZE, _TASK_CACHE_SIZE = 4, 2  # per worker; jobs arrive grouped by trial

_worker_lock = threading.Lock()  # interpreted runs may mutate the globals of user code


class WorkerMismatchError(InputError):
    """A worker lacks the user's code, or has another version of it."""


@dataclass(frozen=True)
class PickledObject:
    """A pickled task or agent, with the hashes of the code that it requires."""

    source_hash: str
    code_hash: str
    payload: bytes

    @classmethod
    def from_instance(cls, instance: Parameterized) -> PickledObject:
        try:
            with _pickle_modules_by_value(hash_value(instance)[1]), share_global_generators():
                return cls(compute_source_hash(), _hash_code(instance), cloudpickle.dumps(instance))
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{type(instance).__name__} cannot be pickled for a worker process: {error}") from error

    def load_instance(self) -> Any:
        if self.source_hash != compute_source_hash():
            raise InputError(
                f"a worker has a different version of rewardrate (source hash {compute_source_hash()}, expected "
                f"{self.source_hash}); install the same version on every machine"
            )
        try:
            instance = pickle.loads(self.payload)
        except ImportError as error:
            raise WorkerMismatchError(f"a worker cannot import a module that the task or agent uses: {error}") from None
        if _hash_code(instance) != self.code_hash:
            raise WorkerMismatchError(
                f"a worker has different code for {type(instance).__name__}, or a different Python version; "
                "update and restart the worker"
            )
        return instance


@dataclass(frozen=True)
class SerializedTrial:
    """A hashable `Trial`. The task is separate, so that a sweep pickles it once and a worker builds it once."""

    task: PickledObject
    agent: PickledObject
    config_items: tuple[tuple[str, Any], ...]
    sweep_id: str  # invalidates the workers' caches, since a task's data may change between sweeps

    @property
    def nbytes(self) -> int:
        return len(self.task.payload) + len(self.agent.payload)


def serialize_trials(jobs: Sequence[Job]) -> dict[TrialRunner, SerializedTrial]:
    trials = {job.runner: job.runner.trial for job in jobs}
    task_instances = dict.fromkeys(runner.task_instance for runner in trials)
    sweep_id = uuid.uuid4().hex
    pickled_tasks = {instance: PickledObject.from_instance(instance.task) for instance in task_instances}
    return {
        runner: SerializedTrial(
            pickled_tasks[runner.task_instance],
            PickledObject.from_instance(trial.agent),
            tuple(trial.config.params.items()),
            sweep_id,
        )
        for runner, trial in trials.items()
    }


def execute_remote_job(
    trial: SerializedTrial, runs: Sequence[int], on_progress: ProgressCallback = ignore_progress
) -> RunData:
    """The entry point of a job in a worker process."""
    with _worker_lock:
        runner = _load_runner(trial)
    with contextlib.nullcontext() if runner.is_compiled else _worker_lock:
        return runner.execute_runs(runs, on_progress)


def _hash_code(instance: Parameterized) -> str:
    return hash_value(type(instance), purpose="derived")[0]


@contextlib.contextmanager
def _pickle_modules_by_value(dependencies: Dependencies) -> Iterator[None]:
    """Pickle the user's modules by value, since a worker may be unable to import them, or import another version."""
    module_names = dependencies.defining_modules | dependencies.user_modules.keys()
    with contextlib.ExitStack() as stack:
        for name in (module_names & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value():
            if classify_package(get_package_name(name)) == "user":
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield


@functools.lru_cache(_RUNNER_CACHE_SIZE)
def _load_runner(trial: SerializedTrial) -> TrialRunner:
    task_instance, config = _load_task_instance(trial.task, trial.sweep_id), RunConfig(**dict(trial.config_items))
    runner = TrialRunner(Trial(task_instance.task, trial.agent.load_instance(), config), task_instance)
    runner.check_trial()  # builds it while the caller holds `_worker_lock`
    return runner


@functools.lru_cache(_TASK_CACHE_SIZE)
def _load_task_instance(task: PickledObject, sweep_id: str) -> TaskInstance:
    return TaskInstance(task.load_instance())
