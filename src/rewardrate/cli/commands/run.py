from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rewardrate.cli import arguments, output, result_options, table_options

if TYPE_CHECKING:
    from rewardrate.experiments import Result
    from rewardrate.experiments.config.trial import Measure
    from rewardrate.experiments.results.setting import Setting


@click.command(context_settings={"show_default": True})
@click.argument("task")
@click.argument("positionals", nargs=-1, metavar="[AGENT] [NAME=VALUE[,VALUE...] ...]")
@click.option("--steps", default="100000", metavar="N", help="Steps per run.")
@click.option("--runs", default="10", metavar="K", help="Runs per setting.")
@click.option("--seed", default="0", metavar="S", help="Random seed. The same seed gives the same results.")
@arguments.workers_option
@arguments.output_directory_option
@click.option("--bins", default="100", metavar="B", help="Points per stored curve.")
@click.option("--measure", default="auto", help="Per-step metrics: auto, errors, best-value or none.")
@click.option("--evaluate-every", metavar="N", help="Steps between evaluations of the greedy policy.")
@click.option("--evaluation-steps", metavar="N", help="Steps per evaluation without a model.  [default: 10000]")
@click.option("--uncompiled", is_flag=True, help="Run as plain Python, for debugging.")
@arguments.json_option
@result_options.last_option
@table_options.add_read_options(table_options.RUN_OPTION_NAMES)
def run(
    task: str,
    positionals: tuple[str, ...],
    output_directory: Path | None,
    workers: int | None,
    last: float | None,
    measure: Measure,
    uncompiled: bool,
    as_json: bool,
    read_options: table_options.Options,
    **numeric_options: str | None,
) -> None:
    """Run an agent on a task, and score it against the exact optimum.

    TASK is a built-in name, a model file, log:FILE, gym:ID or module:Class. AGENT is a built-in name or module:Class,
    by default auto. Comma-separated agents or values define a grid. Fractions such as 1/64 are accepted, and
    task.NAME sets a parameter of the task.

    For example: rewardrate run access-control differential-q alpha=0.025,0.1 --steps 80000 --runs 30
    """
    from rewardrate.common.parameter_syntax import parse_value
    from rewardrate.experiments import Study, sweep
    from rewardrate.experiments.results.labels import describe_agent, describe_task
    from rewardrate.tasks import ModelTask, registry

    agents, *assignments = positionals if positionals and "=" not in positionals[0] else ("auto", *positionals)
    grid = arguments.parse_grid(assignments)
    # Unlike click, `parse_value` accepts 1e5.
    run_config = {name: parse_value(text) for name, text in numeric_options.items() if text is not None}
    with table_options.rename_options_in_errors(table_options.RUN_OPTION_NAMES):
        loaded_task = registry.read_task(task, **read_options) if read_options else registry.load(task)
    ignored_columns = loaded_task.mdp.ignored_columns if isinstance(loaded_task, ModelTask) else ()
    studies = [
        Study(loaded_task, agent, grid, measure=measure, compiled=not uncompiled, **run_config)
        for agent in agents.split(",")
    ]
    result_options.check_last_fraction(last, studies)
    result = sweep(studies, out=output_directory, workers=workers)
    result = result if last is None else result.score_last(last)
    best_setting = _find_best_setting(result)
    policy = _build_policy_records(best_setting) if best_setting and _has_reportable_policy(best_setting) else []
    if as_json:
        fields: dict[str, Any] = {"ignored_columns": ignored_columns} if ignored_columns else {}
        if best_setting and policy:
            fields |= {"policy": policy, "policy_setting": result.settings.index(best_setting)}
        output.print_json(result.to_dict() | fields)
        return
    print(result.to_text(show=list(grid)))
    if best_setting and policy:
        task_name, agent_name = (
            describe_task(best_setting, result.settings),
            describe_agent(best_setting, result.settings),
        )
        suffix = f" of the best setting on {task_name}: {agent_name}" if len(result) > 1 else ""
        _print_policy_records(policy, "Learned policy" + suffix)
    output.print_ignored_columns(ignored_columns)


def _find_best_setting(result: Result) -> Setting | None:
    """Return the best setting on the first task, or None if each of its settings has a diverged run."""
    from rewardrate.experiments import Result
    from rewardrate.experiments.results.labels import get_task_key

    first_task = get_task_key(result[0])
    settings = [setting for setting in result if get_task_key(setting) == first_task and not setting.diverged]
    return Result(settings).best() if settings else None


def _build_policy_records(best_setting: Setting) -> list[dict[str, Any]]:
    """Return one record per state.

    A record has the most frequent greedy action over the runs, its frequency ("share"), and an optimal action if known.
    """
    frequencies = best_setting.get_action_frequencies()
    states, actions, optimal_indices = best_setting.task_labels
    optimal_labels = [str(actions[index]) for index in optimal_indices] if optimal_indices else [None] * len(states)
    columns = states, frequencies.argmax(axis=1).tolist(), frequencies.max(axis=1).tolist(), optimal_labels
    return [
        {"state": str(state), "action": str(actions[action]), "share": frequency, "optimal_action": optimal_label}
        for state, action, frequency, optimal_label in zip(*columns, strict=True)
    ]


def _has_reportable_policy(setting: Setting) -> bool:
    """Return whether `setting` has a table of action values for a user's model or simulator.

    A simulator may be slow, so it qualifies only if the values were stored and no run has to be repeated.
    """
    from rewardrate.jit.fingerprints import is_user_defined
    from rewardrate.tasks import ModelTask

    task = setting.runner.trial.task
    qualifies = isinstance(task, ModelTask) or (is_user_defined(type(task)) and setting.run_data.values is not None)
    return qualifies and len(setting.runner.values_shape or ()) == 2


def _print_policy_records(records: list[dict[str, Any]], title: str) -> None:
    header = ["state", "action", "fraction of runs"]
    if records[0]["optimal_action"] is not None:
        header.append("an optimal action")
    rows = [
        (record["state"], record["action"], f"{record['share']:.0%}", record["optimal_action"])[: len(header)]
        for record in records[: output.MAX_TABLE_STATES]
    ]
    print(f"\n{title}")
    output.print_state_table(header, rows, len(records))
