"""The batch sizes with which the DQN figures are drawn and judged.

The text states a batch of 64, but the author's program trains on its whole buffer, which takes over 100 times as long.
So by default the second batch is the smallest with which uncentered DQN reached the printed curve of Pendulum at
γ = 0.8. None reached every curve; bench/reproduction_batches.py has the search.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from rewardrate.agents import DQN
from rewardrate.dissertation.claims import STATED_BATCH
from rewardrate.dissertation.figures.chapter5_protocol import ControlExperiment
from rewardrate.dissertation.section_builder import SectionBuilder
from rewardrate.experiments import Result, Study

LARGE_BATCH, WHOLE_BUFFER = 1024, DQN.buffer
DQN_ALPHAS = [2.0**exponent for exponent in range(-9, -2)]

StudyFactory = Callable[[ControlExperiment], Sequence[Study]]


@dataclass(frozen=True)
class BatchProtocols:
    """Creates a figure's studies for each batch, from an experiment that has that batch. None omits `LARGE_BATCH`."""

    stated: StudyFactory
    large: StudyFactory | None
    whole_buffer: StudyFactory

    def select_factories(self, builder: SectionBuilder) -> dict[int, StudyFactory]:
        """Return the factories by batch. A fault needs only the stated batch, since the criteria are the same."""
        factories = {STATED_BATCH: self.stated}
        if builder.has_fault:
            return factories
        if builder.options.full_buffer:
            return factories | {WHOLE_BUFFER: self.whole_buffer}
        return factories | {LARGE_BATCH: self.large} if self.large and not builder.options.quick else factories

    def run_batches(self, builder: SectionBuilder, experiment: ControlExperiment) -> Iterator[Result]:
        """Yield the result of each batch, with `builder.batch` set to it."""
        for batch, create_studies in self.select_factories(builder).items():
            builder.batch = batch
            yield builder.run_studies(*create_studies(replace(experiment, agent=experiment.agent.replace(batch=batch))))
