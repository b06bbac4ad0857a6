"""Multiclass queueing networks in continuous time (Dai and Gluzman, 2020).

A step lasts until the next arrival or completion, and costs the number of jobs per unit of time. Service can be
preempted. An arrival at a full buffer is lost, and a class is not served while its next buffer is full.
"""

from typing import Annotated

from rewardrate.common.arrays import Ints
from rewardrate.common.parameters import Bounds, Positive
from rewardrate.engine.task import Task
from rewardrate.jit.random import Stream

BufferSize = Annotated[int, Bounds(1, 10**9)]


class CrissCross(Task):
    """Classes 1 and 3 arrive at server A. Class 1 then becomes class 2, which server B serves whenever it can.

    The state is the number of jobs of each class. Server A idles (action 0), or serves class 1 (1) or class 3 (2).
    """

    arrival_rate: Positive = 0.6
    service_rate_a: Positive = 2.0
    service_rate_b: Positive = 1.0
    buffer_size: BufferSize = 30

    n_actions = 3
    objective = "cost"
    metric_names = ("lost_jobs",)

    def setup(self) -> None:
        self.state_variables = {f"class_{k}": range(self.buffer_size + 1) for k in (1, 2, 3)}
        self.duration = 1.0

    def is_allowed(self, state: Ints, action: int) -> bool:
        """Idling is allowed only without class 3 jobs, since serving one is never worse."""
        if action == 1:
            return bool(state[0] > 0 and state[1] < self.buffer_size)
        return bool((state[2] > 0) == (action == 2))

    def step(self, state: Ints, action: int, rng: Stream) -> tuple[tuple[int, int, int], float]:
        first, second, third = state[0], state[1], state[2]
        rate_a, rate_b = self.service_rate_a * (action > 0), self.service_rate_b * (second > 0)
        event = self.sample_event((self.arrival_rate, self.arrival_rate, rate_a, rate_b), rng)
        if event == 0:
            first += 1
        elif event == 1:
            third += 1
        elif event == 2 and action == 1:
            first, second = first - 1, second + 1
        elif event == 2:
            third -= 1
        else:
            second -= 1
        self.record_metric("lost_jobs", max(first, third) > self.buffer_size)
        return (min(first, self.buffer_size), second, min(third, self.buffer_size)), state.sum() * self.duration


class SixClass(Task):
    """Station 1 serves classes 1 to 3, and station 2 classes 4 to 6. Jobs go 1 → 4 → 2 → 5, or 3 → 6.

    The state is the number of jobs of each class. The action is 4 × i + j, where station 1 serves class i and station 2
    class 3 + j, and 0 idles. Both stations have a load of 0.9. The default buffers are too long to solve exactly.
    """

    arrival_rate: Positive = 9 / 140
    buffer_size: BufferSize = 500

    n_actions = 16
    objective = "cost"
    metric_names = ("lost_jobs",)

    def setup(self) -> None:
        self.state_variables = {f"class_{k}": range(self.buffer_size + 1) for k in range(1, 7)}
        self.service_rates = 1 / 8, 1 / 2, 1 / 4, 1 / 6, 1 / 7, 1.0
        self.next_class = 3, 4, 5, 1, -1, -1  # as indices; −1 leaves the network
        self.duration = 1.0

    def is_allowed(self, state: Ints, action: int) -> bool:
        first, second = action // 4, action % 4
        return (first == 0 or self.can_serve(state, first - 1)) and (second == 0 or self.can_serve(state, second + 2))

    def can_serve(self, state: Ints, job_class: int) -> bool:
        next_class = self.next_class[job_class]
        return bool(state[job_class] > 0 and (next_class < 0 or state[next_class] < self.buffer_size))

    def step(self, state: Ints, action: int, rng: Stream) -> tuple[Ints, float]:
        first_class, second_class = action // 4 - 1, action % 4 + 2
        first_rate = self.service_rates[first_class] if action // 4 else 0.0
        second_rate = self.service_rates[second_class] if action % 4 else 0.0
        event = self.sample_event((self.arrival_rate, self.arrival_rate, first_rate, second_rate), rng)
        cost = state.sum() * self.duration
        if event < 2:
            is_lost = state[2 * event] == self.buffer_size
            state[2 * event] += not is_lost
            self.record_metric("lost_jobs", is_lost)
        else:
            job_class = first_class if event == 2 else second_class
            state[job_class] -= 1
            if self.next_class[job_class] >= 0:
                state[self.next_class[job_class]] += 1
        return state, cost
