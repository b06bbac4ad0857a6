"""Buffering finished runs, so that short jobs share a file."""

import dataclasses
import threading
import time

from rewardrate.experiments.run_data import RunData
from rewardrate.experiments.storage.result_store import ResultStore

_MAX_BUFFER_BYTES = 2**24
# The flush delay, which is the most work that a killed process loses, is a fraction of the elapsed time, clamped.
_FLUSH_DELAY_FRACTION = 0.01
_MIN_FLUSH_DELAY_SECONDS, _MAX_FLUSH_DELAY_SECONDS = 1, 60


class BufferedRunWriter:
    """Writes to `store` when the buffer is full, when a timer expires, or on `flush_buffer`."""

    def __init__(self, store: ResultStore) -> None:
        self._store, self._start_time = store, time.monotonic()
        self._buffer: list[tuple[str, RunData]] = []
        self._buffer_bytes, self._lock = 0, threading.RLock()
        self._timer: threading.Timer | None = None
        self._timer_error: Exception | None = None

    def add_runs(self, key: str, run_data: RunData) -> None:
        if self._timer_error:
            raise self._timer_error
        if not self._store.manifest.trials[key]["values_shape"]:
            run_data = dataclasses.replace(run_data, tables={})
        with self._lock:
            self._buffer.append((key, run_data))
            self._buffer_bytes += run_data.nbytes
            if self._buffer_bytes >= _MAX_BUFFER_BYTES:
                self.flush_buffer()
            elif self._timer is None:
                delay = _FLUSH_DELAY_FRACTION * (time.monotonic() - self._start_time)
                delay = min(max(_MIN_FLUSH_DELAY_SECONDS, delay), _MAX_FLUSH_DELAY_SECONDS)
                self._timer = threading.Timer(delay, self._flush_on_timer)
                self._timer.start()

    def flush_buffer(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            if self._buffer:
                self._store.append_runs(self._buffer)
            self._buffer, self._buffer_bytes = [], 0

    def _flush_on_timer(self) -> None:
        try:
            self.flush_buffer()
        except Exception as error:  # raised in the main thread by the next `add_runs`
            self._timer_error = error
