"""Figure declarations, in groups that share runs."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rewardrate.dissertation.claims import Claim
from rewardrate.dissertation.faults import Fault, Params
from rewardrate.dissertation.section_builder import Section, SectionBuilder
from rewardrate.dissertation.study_runner import Options, QuickScale, StudyRunner, SweepFunction
from rewardrate.experiments import Result, Study

BuildFunction = Callable[..., None]


@dataclass(frozen=True)
class FigureSpec:
    """`build` takes a `SectionBuilder` and one `Result` per entry of `study_lists`. Its docstring is the caption."""

    name: str
    title: str
    study_lists: Sequence[Sequence[Study]]
    build: BuildFunction

    def evaluate(self, runner: StudyRunner) -> SectionBuilder:
        """Run the studies, draw the panels and test the claims."""
        caption = " ".join((inspect.getdoc(self.build) or "").split())
        builder = SectionBuilder(Section(self.name, self.title, caption), runner)
        self.build(builder, *(builder.run_studies(*studies) for studies in self.study_lists))
        return builder


@dataclass
class FigureGroup:
    """The figures of one task.

    Attributes:
        name: The name of their results directory.
        faults: Faults that together make every claim fail, with the most specific first.
        convert_params: Maps a setting's parameters to replacements in the dissertation's conventions.
    """

    name: str
    quick_scale: QuickScale
    faults: Sequence[Fault]
    convert_params: Callable[[Params], Params] = lambda params: {}
    figures: list[FigureSpec] = field(default_factory=list)

    def register_figure(
        self, name: str, title: str, *studies: Study | Sequence[Study]
    ) -> Callable[[BuildFunction], BuildFunction]:
        """Return a decorator that registers a figure's build function. A list of studies is merged into one result."""
        study_lists = [[entry] if isinstance(entry, Study) else entry for entry in studies]

        def register_function(build: BuildFunction) -> BuildFunction:
            self.figures.append(FigureSpec(name, title, study_lists, build))
            return build

        return register_function

    def select_figures(self, names: Sequence[str]) -> FigureGroup:
        return dataclasses.replace(self, figures=[figure for figure in self.figures if figure.name in names])

    def create_runner(self, sweep: SweepFunction, options: Options, fault: Fault | None = None) -> StudyRunner:
        return StudyRunner(sweep, options, self.quick_scale, self.convert_params, fault)

    def build_sections(self, sweep: SweepFunction, options: Options) -> list[Section]:
        sections = []
        for figure in self.figures:
            section = figure.evaluate(self.create_runner(sweep, options)).finalize_section()
            if options.faults:
                section.claims = self._add_failure_causes(figure, section.claims, sweep, options)
            sections.append(section)
        return sections

    def _add_failure_causes(
        self, figure: FigureSpec, claims: list[Claim], sweep: SweepFunction, options: Options
    ) -> list[Claim]:
        """Set `fails_if` of each claim that holds to the first fault with which it does not, if there is one."""
        causes = {
            claim.key: f"the batch is {claim.batch:,}" if claim.batch else "" for claim in claims if not claim.holds
        }
        for fault in self.faults:
            if all(claim.key in causes for claim in claims):
                break
            for claim in figure.evaluate(self.create_runner(sweep, options, fault)).section.claims:
                if not claim.holds:
                    causes.setdefault(claim.key, fault.description)
        return [
            dataclasses.replace(claim, fails_if=causes.get(claim.key, "")) if claim.holds else claim for claim in claims
        ]


def merge_results(results: Mapping[str, Result]) -> Result:
    """Return all settings in one result, with each key of `results` as the agent name of its settings."""
    return Result([dataclasses.replace(setting, agent=name) for name, result in results.items() for setting in result])
