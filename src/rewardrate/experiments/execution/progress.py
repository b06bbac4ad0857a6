"""Reporting the total steps and the remaining time on standard error."""

import datetime
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rewardrate.common.progress import is_interactive, show_progress_bar
from rewardrate.experiments.execution.trial_runner import ProgressCallback, ignore_progress

_FIRST_LOG_DELAY_SECONDS, _LOG_INTERVAL_SECONDS = 5, 30


@contextmanager
def report_progress(total_steps: int, stored_steps: int, enabled: bool | None) -> Iterator[ProgressCallback]:
    """Yield a thread-safe callback that updates a bar in a terminal or notebook, and logs periodic lines elsewhere.

    If `enabled` is None, only the bar is shown.
    """
    title = f"{total_steps:,} steps to run" + f" ({stored_steps:,} more are already stored)" * bool(stored_steps)
    if not (is_interactive() if enabled is None else enabled):
        yield ignore_progress
    elif not is_interactive():
        print(title, file=sys.stderr)
        yield _ProgressLogger(total_steps).add_steps
    else:
        with show_progress_bar(title, total_steps) as update_bar:
            yield lambda step_count: update_bar(advance=step_count)


class _ProgressLogger:
    def __init__(self, total_steps: int) -> None:
        self.total_steps, self.completed_steps, self.lock = total_steps, 0, threading.Lock()
        self.start_time = self.next_log_time = 0.0

    def add_steps(self, step_count: int) -> None:
        with self.lock:
            now = time.monotonic()
            if not self.completed_steps:  # excludes compilation from the estimate
                self.start_time, self.next_log_time = now, now + _FIRST_LOG_DELAY_SECONDS
            self.completed_steps += step_count
            if now >= self.next_log_time and self.completed_steps < self.total_steps:
                self.next_log_time = now + _LOG_INTERVAL_SECONDS
                remaining_seconds = (now - self.start_time) * (self.total_steps / self.completed_steps - 1)
                remaining_time = datetime.timedelta(seconds=round(remaining_seconds))
                fraction_done = self.completed_steps / self.total_steps
                print(f"{fraction_done:.0%} done, about {remaining_time} left", file=sys.stderr)
