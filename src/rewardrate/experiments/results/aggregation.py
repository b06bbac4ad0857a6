"""Building an `Aggregate` from groups of settings."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rewardrate.common.formatting import escape_control_characters
from rewardrate.common.parameter_syntax import format_assignments
from rewardrate.common.parameters import validate_parameter
from rewardrate.common.statistics import Level
from rewardrate.errors import InputError
from rewardrate.experiments.results import selection
from rewardrate.experiments.results.aggregate import Aggregate, AggregateRow, TaskScores
from rewardrate.experiments.results.formatting import describe_scored_steps
from rewardrate.experiments.results.labels import TaskKey, find_varying_names, get_task_key, is_task_label
from rewardrate.experiments.results.metric_kinds import FINAL_METRICS
from rewardrate.experiments.results.normalization import Normalizer, TaskRuns
from rewardrate.experiments.results.setting import Setting
from rewardrate.experiments.results.tuning import Tuning, tune_settings

_MAX_TASKS_IN_NOTE = 5


def aggregate_groups(
    groups: Sequence[Sequence[Setting]],
    by: Sequence[str],
    normalizer: Normalizer,
    *,
    per_task: bool,
    fresh_runs: int | None,
    level: float,
) -> Aggregate:
    """Return an aggregate with a row for each group of settings. See `Result.aggregate`."""
    level, per_task = validate_parameter("level", level, Level), validate_parameter("per_task", per_task, bool)
    context = [setting for group in groups for setting in group]
    if task_names := list(filter(is_task_label, by)):
        raise InputError(f"by cannot include {task_names[0]!r}, since each row covers all tasks; select with where()")
    if not normalizer.normalize and normalizer.minimize is None:
        selection.check_single_objective(context, normalizer.metric)
    tunings = [tune_settings(group, normalizer, per_task=per_task, hold_out=fresh_runs is None) for group in groups]
    selection.check_task_coverage([selection.Configuration(tuning.settings) for tuning in tunings], context)
    if fresh_runs is not None:
        tunings = [_replace_runs(tuning, normalizer, fresh_runs, context) for tuning in tunings]
    runs_by_task = {task: [tuning.runs[task] for tuning in tunings] for task in normalizer.task_labels}
    scores_by_task = {task: normalizer.compute_scores(task, runs) for task, runs in runs_by_task.items()}
    rows, notes = [], []
    for index, (group, tuning) in enumerate(zip(groups, tunings, strict=True)):
        labels = {name: group[0].labels[name] for name in by if name in group[0].labels}
        varying_names = find_varying_names(group)
        tasks = {
            label: TaskScores(
                *scores_by_task[task][index],
                diverged=np.isnan(tuning.runs[task].values),
                params=_get_selected_params(tuning.settings[task][0], varying_names),
            )
            for task, label in normalizer.task_labels.items()
        }
        rows.append(row := AggregateRow(_format_row_name(labels), labels, tasks))
        if tuning.tuning_run_counts:
            notes.append(_describe_tuning(row, tuning, is_fresh=fresh_runs is not None))
    notes += _describe_scores(runs_by_task, normalizer)
    return Aggregate(rows, _describe_metric(normalizer, context), normalizer.normalize, level, notes)


def _replace_runs(tuning: Tuning, normalizer: Normalizer, run_count: int, context: Sequence[Setting]) -> Tuning:
    selected = [settings[0] for settings in tuning.settings.values()]
    new_settings = selection.run_with_unused_seed(selected, run_count, context)
    runs = {get_task_key(setting): normalizer.collect_runs([setting]) for setting in new_settings}
    return dataclasses.replace(tuning, runs=runs)


def _get_selected_params(setting: Setting, varying_names: Sequence[str]) -> dict[str, Any]:
    names = [name for name in varying_names if name == "agent" or name in setting.params]
    return {name: setting.labels[name] for name in names if not is_task_label(name)}


def _format_row_name(labels: Mapping[str, Any]) -> str:
    params = {name: value for name, value in labels.items() if name != "agent"}
    return f"{escape_control_characters(labels.get('agent', ''))} {format_assignments(params)}".strip() or "best"


def _describe_metric(normalizer: Normalizer, settings: Sequence[Setting]) -> str:
    objectives = " or ".join(sorted({setting.objective for setting in settings}, reverse=True))
    name = f"{objectives} rate" if normalizer.metric == "reward" else normalizer.metric
    suffix = "" if normalizer.metric in FINAL_METRICS else describe_scored_steps(settings)
    return "normalized " * normalizer.normalize + name + suffix


def _describe_tuning(row: AggregateRow, tuning: Tuning, *, is_fresh: bool) -> str:
    choices = {label: format_assignments(task.params) for label, task in row.tasks.items()}
    if len(set(choices.values())) > 1:
        choice = _join_first([f"{text} on {label}" for label, text in choices.items()])
    else:
        choice = next(iter(choices.values())) or "the setting"
    run_counts = " or ".join(f"{count:,}" for count in sorted(set(tuning.tuning_run_counts.values())))
    reported_runs = "new runs" if is_fresh else "the other runs"
    return f"{row.name}: selected {choice}, using {run_counts} of the runs on each task; scored on {reported_runs}"


def _describe_scores(runs_by_task: Mapping[TaskKey, Sequence[TaskRuns]], normalizer: Normalizer) -> Iterator[str]:
    all_runs = [runs for groups in runs_by_task.values() for runs in groups]
    tasks_by_scale: dict[str, list[str]] = {}
    for task, groups in runs_by_task.items() if normalizer.normalize else ():
        parts = ["0 is the worst run"] * any(np.isnan(runs.low).any() for runs in groups)
        parts += ["1 is the best run"] * any(np.isnan(runs.high).any() for runs in groups)
        if parts:
            tasks_by_scale.setdefault(" and ".join(parts), []).append(normalizer.task_labels[task])
    for scale, labels in tasks_by_scale.items():
        yield (
            f"on {_join_first(labels)}, {scale} reported here, so scores depend on which agents are included; "
            "pass references for a fixed scale"
        )
    if any(runs.diverged_count for runs in all_runs):
        penalty = "0" if normalizer.normalize else "the random policy's rate, or else as the worst run on its task"
        yield f"a diverged run counts as {penalty}; or as its setting's worst run on that task, if that is worse"
    if any(len(runs.run_ids) < 2 for runs in all_runs):
        yield "an interval requires at least 2 scored runs on every task"


def _join_first(texts: Sequence[str]) -> str:
    omitted_count = len(texts) - _MAX_TASKS_IN_NOTE
    return ", ".join(texts[:_MAX_TASKS_IN_NOTE]) + f" and {omitted_count:,} more" * (omitted_count > 0)
