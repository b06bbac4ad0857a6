"""Executing jobs on a Dask cluster."""

# mypy: allow-untyped-calls

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rewardrate.errors import InputError, RewardRateError
from rewardrate.experiments.execution.job_serialization import execute_remote_job, serialize_trials
from rewardrate.experiments.execution.jobs import JOBS_IN_FLIGHT_PER_WORKER, Job, JobResults
from rewardrate.experiments.execution.trial_runner import ProgressCallback

if TYPE_CHECKING:
    from distributed import Client

# Limits on what the Dask scheduler holds at once, exceeded only to keep every worker occupied.
_MAX_JOBS_IN_FLIGHT, _MAX_BYTES_IN_FLIGHT = 2_000, 2**28


@dataclass(frozen=True)
class DaskExecutor:
    """Dask reassigns the jobs of a lost worker, so only repeated failures raise."""

    client: Client
    worker_count: int

    def map_jobs(self, jobs: Sequence[Job], on_progress: ProgressCallback) -> JobResults:
        from distributed import KilledWorker, as_completed

        trials, pending_jobs = serialize_trials(jobs), iter(jobs)
        submitted_jobs: dict[Any, Job] = {}
        max_trial_bytes = max((trial.nbytes for trial in trials.values()), default=1)
        scheduler_capacity = min(_MAX_JOBS_IN_FLIGHT, _MAX_BYTES_IN_FLIGHT // max_trial_bytes)
        max_in_flight = max(JOBS_IN_FLIGHT_PER_WORKER * self.worker_count, scheduler_capacity)
        completion_queue = as_completed(loop=self.client.loop)
        try:
            while True:
                for job in itertools.islice(pending_jobs, max_in_flight - len(submitted_jobs)):
                    future = self.client.submit(execute_remote_job, trials[job.runner], job.runs, pure=False)
                    submitted_jobs[future] = job
                    completion_queue.add(future)
                if not submitted_jobs:
                    return
                completed_futures = completion_queue.next_batch()
                for future, run_data in zip(completed_futures, self.client.gather(completed_futures), strict=True):
                    job = submitted_jobs.pop(future)
                    future.release()
                    on_progress(job.step_count)
                    yield job, run_data
        except KilledWorker as error:
            raise RewardRateError("several Dask workers terminated on the same job, possibly out of memory") from error
        except CancelledError as error:
            raise RewardRateError("the Dask scheduler disconnected or canceled the jobs") from error
        finally:
            for future in submitted_jobs:
                future.release()


@contextlib.contextmanager
def connect_client(address: str) -> Iterator[Client]:
    """Yield a client of the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(f"scheduler='{address}' requires Dask: pip install distributed") from None
    # Constructed in two steps: a client that fails to connect must also be closed, or it delays exit by a minute.
    with contextlib.closing(Client.__new__(Client)) as client:
        try:
            Client.__init__(client, address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at '{address}': {error}") from None
        yield client
