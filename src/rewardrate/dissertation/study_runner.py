"""Runs the studies of one group of figures, at full or reduced scale, and optionally with a fault."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardrate.dissertation.faults import Fault, Params
from rewardrate.experiments import Result, Study
from rewardrate.experiments.config.grid import split_params
from rewardrate.experiments.results.setting import Setting

SweepFunction = Callable[[list[Study]], Result]


@dataclass(frozen=True)
class Options:
    """The arguments of `reproduce` that determine what is run."""

    quick: bool = False
    full_buffer: bool = False
    faults: bool = False


@dataclass(frozen=True)
class QuickScale:
    """A quick reproduction's runs per setting, and the values that it keeps of the parameters that it restricts."""

    run_count: int
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def reduce_study(self, study: Study) -> Study:
        grid = {
            name: [value for value in values if value in self.grid.get(name, values)]
            for name, values in get_grid(study).items()
        }
        return dataclasses.replace(study, grid=grid, runs=min(study.runs, self.run_count))


def get_grid(study: Study) -> dict[str, list[Any]]:
    """Return the grid of a figure's study, which is a single mapping or None."""
    grid: Any = study.grid or {}
    return {name: list(values) for name, values in grid.items()}


@dataclass(frozen=True)
class StudyRunner:
    """`convert_params` maps a setting's parameters to replacements in the dissertation's conventions."""

    sweep: SweepFunction
    options: Options
    quick_scale: QuickScale
    convert_params: Callable[[Params], Params]
    fault: Fault | None = None

    def run_studies(self, studies: Sequence[Study]) -> dict[Study, Result]:
        """Return the result of each study, by the study that ran, which is a reduced one if `options.quick`."""
        studies = [self.quick_scale.reduce_study(study) if self.options.quick else study for study in studies]
        sweep_result = self.sweep(studies)
        return {study: self._convert_result(sweep_result.of(study)) for study in studies}

    def rerun_settings(self, result: Result, overrides: Params, **config: Any) -> Result:
        """Rerun each setting with the same seeds, `overrides` of its parameters and another `steps` or `bins`."""
        return self._run_substitutes(result, [_create_study(setting, overrides, **config) for setting in result])

    def _convert_result(self, result: Result) -> Result:
        settings = self._inject_fault(result, self.fault) if self.fault else result
        converted = [
            dataclasses.replace(setting, params=setting.params | self.convert_params(setting.params))
            for setting in settings
        ]
        return Result(converted, result.skipped, result.notes)

    def _inject_fault(self, result: Result, fault: Fault) -> Result:
        studies = []
        for setting in result:
            params = fault.apply_to(setting.runner.trial.params | {"agent": setting.agent})
            del params["agent"]
            studies.append(_create_study(setting, params))
        return self._run_substitutes(result, studies)

    def _run_substitutes(self, result: Result, studies: list[Study]) -> Result:
        """Return the only setting of each study, labeled as the corresponding setting of `result`."""
        substitutes = self.sweep(studies)
        pairs = zip(studies, result, strict=True)
        return Result([dataclasses.replace(substitutes.of(study)[0], params=old.params) for study, old in pairs])


def _create_study(setting: Setting, overrides: Params, **config: Any) -> Study:
    trial, (task_params, agent_params) = setting.runner.trial, split_params(overrides)
    task, agent = trial.task.replace(**task_params), trial.agent.replace(**agent_params)
    return Study(task, agent, runs=setting.runs, **trial.config.params | config)
