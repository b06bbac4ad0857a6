"""Executing compiled jobs on threads, which run in parallel because compiled code releases the GIL."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from rewardrate.experiments.execution.jobs import POLL_SECONDS, Job, JobResults
from rewardrate.experiments.execution.trial_runner import ProgressCallback
from rewardrate.experiments.run_data import RunData

_MAX_QUEUED_RESULTS = 32  # bounds the memory used when the consumer, such as a slow disk, falls behind
_JOIN_TIMEOUT_SECONDS = 0.2


class _CancellationError(Exception):
    pass


@dataclass(frozen=True)
class ThreadExecutor:
    worker_count: int

    def map_jobs(self, jobs: Sequence[Job], on_progress: ProgressCallback) -> JobResults:
        pending_jobs, cancel_event = deque(jobs), threading.Event()
        results: queue.SimpleQueue[tuple[Job, RunData] | BaseException] = queue.SimpleQueue()
        free_slots = threading.Semaphore(self.worker_count + _MAX_QUEUED_RESULTS)

        def report_progress(step_count: int) -> None:
            on_progress(step_count)
            if cancel_event.is_set():
                raise _CancellationError

        def run_worker() -> None:
            with contextlib.suppress(IndexError):  # `pending_jobs` is empty
                while free_slots.acquire() and not cancel_event.is_set():
                    job = pending_jobs.popleft()
                    try:
                        results.put((job, job.execute_runs(report_progress)))
                    except BaseException as error:
                        results.put(error)
                        return

        # Daemon threads, unlike a ThreadPoolExecutor's, let the process exit even if a user's method never returns.
        threads = [threading.Thread(target=run_worker, daemon=True) for _ in range(min(self.worker_count, len(jobs)))]
        try:
            for thread in threads:
                thread.start()
            for _ in jobs:
                yield _wait_for_result(results)
                free_slots.release()
        finally:
            cancel_event.set()
            free_slots.release(self.worker_count)
            for thread in threads:
                if thread.is_alive():
                    thread.join(_JOIN_TIMEOUT_SECONDS)


def _wait_for_result(results: queue.SimpleQueue[tuple[Job, RunData] | BaseException]) -> tuple[Job, RunData]:
    while True:
        with contextlib.suppress(queue.Empty):
            result = results.get(timeout=POLL_SECONDS)
            if isinstance(result, BaseException):
                raise result
            return result
