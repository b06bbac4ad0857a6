from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rewardrate.cli import arguments, output, summary_output, table_options
from rewardrate.cli.report_options import ReportOptions, add_report_options
from rewardrate.cli.solver_options import add_solver_options, save_best_policy, select_limits
from rewardrate.cli.table_options import Options
from rewardrate.common.formatting import format_table
from rewardrate.errors import InputError

if TYPE_CHECKING:
    from rewardrate.engine.task import Task
    from rewardrate.mdp import MDP, ConstrainedSolution, Evaluation, Solution

    Optimum = Solution | ConstrainedSolution


@click.command()
@click.argument("model")
@arguments.task_assignments_argument
@add_solver_options()
@arguments.baseline_option
@arguments.policy_output_option
@add_report_options()
@arguments.json_option
@table_options.add_read_options()
@table_options.add_policy_options()
def solve(
    model: str,
    assignments: tuple[str, ...],
    solver_options: Options,
    baseline: str | None,
    output_path: Path | None,
    report_options: ReportOptions,
    as_json: bool,
    read_options: Options,
    policy_options: Options,
) -> None:
    """Compute the optimal policy of a model or a simulator, and its long-run rate.

    MODEL is a built-in task, a simulator whose draws are discrete (file.py:Class), or a file (CSV, TSV, Excel or
    Parquet) with one row per outcome: state, action, next_state, probability, then reward or cost, and optionally
    duration and metrics. With task.NAME=VALUE,VALUE,... it is solved for each value. On a timeout, the best policy so
    far is written to --out, or to a temporary file.

    For example: rewardrate solve lost-sales task.lead_time=3 --constraint lost_units=0.1 --report report.html
    """
    from rewardrate import mdp
    from rewardrate.mdp.io.writers import check_output_path, write_policy
    from rewardrate.tasks import exact

    parameters, varied = arguments.parse_task_grid(assignments)
    if varied and (output_path or "facet" in report_options.selection):
        raise InputError(f"--out and --facet apply to one policy, and task.{varied[0]} has several values; pass one")
    baseline_policy, initial_policy = arguments.load_policies(
        policy_options, baseline, solver_options.pop("initial_policy", None), is_first_protected=True
    )

    def solve_source(source: MDP | Task) -> tuple[Optimum, Evaluation | None]:
        evaluation = exact.evaluate(source, baseline_policy, **select_limits(solver_options)) if baseline else None
        try:
            return exact.solve(source, initial_policy=initial_policy, **solver_options), evaluation
        except mdp.SolverError as error:
            raise save_best_policy(error, output_path, as_json) from None

    title = arguments.format_source(model, assignments)
    if varied:
        name, values = varied
        sources = arguments.load_variants(model, parameters, name, values, read_options)
        results = dict(zip(values, map(solve_source, sources), strict=True))
        solutions = {value: solution for value, (solution, _) in results.items()}
        baselines = {value: evaluation for value, (_, evaluation) in results.items()} if baseline else None
        _print_sensitivity(name, results, as_json)
        return report_options.write_sensitivity(solutions, name, title, baselines)
    source = arguments.load_source(model, parameters, mdp.read_mdp, read_options)
    if output_path:
        check_output_path(output_path)
    solution, evaluation = solve_source(source)
    if output_path:
        write_policy(solution, output_path)
    (_print_solution_json if as_json else _print_solution_text)(solution, evaluation)
    report_options.write_plot(solution)
    report_options.write_report(solution, title, baseline=evaluation)


def _build_fields(solution: Optimum, baseline: Evaluation | None) -> dict[str, object]:
    from rewardrate.mdp.summary import summarize_result

    summary = summarize_result(solution)
    fields = {"bounds": solution.bounds, **summary_output.build_summary_fields(summary)}
    return fields | summary_output.build_baseline_fields(summary, summarize_result(baseline) if baseline else None)


def _print_solution_json(solution: Optimum, baseline: Evaluation | None) -> None:
    from rewardrate.mdp import ConstrainedSolution

    columns = {}
    if isinstance(solution, ConstrainedSolution):
        columns["probabilities"] = output.group_by_state(solution.mdp, solution.weights)
    output.print_policy_json(solution, _build_fields(solution, baseline), columns)


def _print_solution_text(solution: Optimum, baseline: Evaluation | None) -> None:
    from rewardrate.mdp.summary import summarize_result

    columns = {"optimal": (summary := summarize_result(solution))}
    output.print_rate("Optimal", solution)
    if baseline is not None:
        columns["baseline"] = summarize_result(baseline)
        output.print_rate("The baseline's", baseline)
        summary_output.print_comparison(summary, columns["baseline"], "optimal policy", "baseline")
    summary_output.print_details(summary, columns)
    output.print_policy_table(solution, {})
    if summary.constraints:
        _print_randomized_states(solution)


def _print_randomized_states(solution: Any) -> None:
    variables = solution.mdp.state_variables
    rows = [
        (variables.format_state(state) if variables else state, output.format_choice(solution.policy[state]))
        for state in solution.randomized_states[: output.MAX_TABLE_STATES]
    ]
    if rows:
        print(f"\n{format_table(('randomized state', 'action: probability'), rows)}")


def _print_sensitivity(name: str, results: dict[Any, tuple[Optimum, Evaluation | None]], as_json: bool) -> None:
    from rewardrate.mdp.summary import summarize_result

    if as_json:
        records = [
            {"value": value, "objective": solution.mdp.objective, "rate": solution.rate}
            | {"start_rate": solution.start_rate, **_build_fields(solution, baseline)}
            for value, (solution, baseline) in results.items()
        ]
        return output.print_json({"parameter": f"task.{name}", "solutions": records})
    rows = []
    for solution, baseline in results.values():
        summary = summarize_result(solution)
        row = {f"optimal {summary.rate_name}": summary.rate}
        if baseline is not None:
            improvement = summary.compute_improvement(summarize_result(baseline))
            row |= {"baseline's rate": baseline.start_rate, "improvement": improvement}
        prices = {f"shadow price of {metric}": price for metric, price in summary.shadow_prices.items()}
        rows.append(row | dict(summary.metrics) | prices)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [[f"{row[heading]:.6g}" if heading in row else "" for heading in headings] for row in rows]
    print(format_table([name, *headings], [[value, *row] for value, row in zip(results, cells, strict=True)]))
