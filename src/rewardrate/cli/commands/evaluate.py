from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import click

from rewardrate.cli import arguments, output, summary_output, table_options
from rewardrate.cli.report_options import ReportOptions, add_report_options
from rewardrate.cli.solver_options import add_solver_options, save_best_policy, select_limits
from rewardrate.cli.table_options import Options
from rewardrate.errors import InputError

if TYPE_CHECKING:
    from rewardrate.mdp import ConstrainedSolution, Evaluation, Log, Solution

    Optimum = Solution | ConstrainedSolution


@click.command(short_help="Evaluate a policy, on a model or a simulator, or from a log.")
@click.argument("source", metavar="MODEL_OR_LOG")
@arguments.task_assignments_argument
@click.option(
    "--policy",
    "policy_reference",
    metavar="POLICY",
    help="A table of state, action and, for a stochastic policy, probability; or file.py:function, of a state.",
)
@click.option("--no-optimum", is_flag=True, help="Do not solve the model for a comparison.")
@add_solver_options()
@add_report_options()
@arguments.json_option
@table_options.add_read_options()
@table_options.add_policy_options()
def evaluate(
    source: str,
    assignments: tuple[str, ...],
    policy_reference: str | None,
    no_optimum: bool,
    solver_options: Options,
    report_options: ReportOptions,
    as_json: bool,
    read_options: Options,
    policy_options: Options,
) -> None:
    """Compute a policy's exact rate on a model or a simulator and compare it with the optimum, or estimate it from a
    log with a 95% confidence interval.

    A task is named as for solve. A file with a probability or rate column is a model; one without is a log. Without
    --policy, the policy is uniformly random on a model, and follows the observed action frequencies on a log.
    --encoding and --distinct-labels apply to the policy too. --plot shows the policy; --report shows the optimum and
    its saving over the policy, or for a log the policy and its saving over the logged one.
    """
    from rewardrate.mdp import Log
    from rewardrate.mdp.io.log_table import read_model_or_log
    from rewardrate.tasks import exact

    parameters, title = arguments.parse_task_parameters(assignments), arguments.format_source(source, assignments)
    if policy_reference and not arguments.is_function_reference(policy_reference):
        read_options, shared_options = _split_shared_options(source, policy_reference, read_options)
        policy_options = shared_options | policy_options
    if no_optimum and solver_options != select_limits(solver_options):
        raise InputError("--constraint, --tolerance, --initial-policy and --max-memory do not apply with --no-optimum")
    policy, initial_policy = arguments.load_policies(
        policy_options, policy_reference, solver_options.get("initial_policy")
    )
    ignored_columns = policy.attrs["ignored_columns"] if hasattr(policy, "columns") else None
    json_fields = {} if ignored_columns is None else {"ignored_policy_columns": ignored_columns}
    loaded = arguments.load_source(source, parameters, read_model_or_log, read_options)
    if isinstance(loaded, Log):
        if solver_options or no_optimum:
            raise InputError(f"{source} is a log, so --constraint and the solver's other options do not apply")
        _evaluate_log(loaded, policy, report_options, title, json_fields if as_json else None)
    else:
        name = "policy" if policy_reference else "uniformly random policy"
        evaluation = exact.evaluate(loaded, policy, **select_limits(solver_options))
        solution = None if no_optimum else _try_solve(loaded, solver_options, initial_policy)
        if as_json:
            _print_evaluation_json(evaluation, solution, json_fields)
        else:
            _print_evaluation_text(evaluation, solution, name)
        report_options.write_plot(evaluation)
        comparison = {"baseline": evaluation, "baseline_name": None if policy_reference else name} if solution else {}
        report_options.write_report(solution or evaluation, title, **comparison)
    if ignored_columns and not as_json:
        output.print_ignored_columns(ignored_columns, "Ignored columns of the policy")


def _split_shared_options(source: str, policy_path: str, options: Options) -> tuple[Options, Options]:
    """Return the options of the model or log, and those that the policy shares. A task has no file, and takes none."""
    if not options:
        return {}, {}
    from rewardrate.mdp.io.tabular.readers import get_source_type
    from rewardrate.tasks.registry import is_table_reference

    if not is_table_reference(source):
        return {}, options
    shared_names = (
        {"distinct_labels", "encoding"} if get_source_type(policy_path) == "text file" else {"distinct_labels"}
    )
    shared_options = {name: value for name, value in options.items() if name in shared_names}
    if "encoding" in shared_options and get_source_type(source) != "text file":
        options = {name: value for name, value in options.items() if name != "encoding"}
    return options, shared_options


def _evaluate_log(
    log: Log, policy: Any, report_options: ReportOptions, title: str, json_fields: Options | None
) -> None:
    from rewardrate.mdp import evaluate_log

    estimate = evaluate_log(log, policy)
    heading = f"From a log of {len(log):,} rows, the {'logged ' if policy is None else ''}policy's estimated"
    output.print_estimate(estimate, heading, json_fields is not None, **json_fields or {})
    report_options.write_plot(estimate)
    if policy is None:
        report_options.write_report(estimate, title)
    else:
        report_options.write_log_report(estimate, log, title)


def _try_solve(source: Any, solver_options: Options, initial_policy: Any) -> Optimum | None:
    """Return the optimum, or None if it is beyond the limits: all actions can reach far more states than a policy."""
    from rewardrate.mdp import SolverError
    from rewardrate.tasks import exact

    try:
        return exact.solve(source, **solver_options | {"initial_policy": initial_policy})
    except SolverError as error:
        cause = save_best_policy(error, None, as_json=False)
    except InputError as error:
        if solver_options != select_limits(solver_options):  # the error may be in one of these options
            raise
        cause = error
    warnings.warn(f"there is no comparison with the optimum: {cause}", stacklevel=1)
    return None


def _print_evaluation_text(evaluation: Evaluation, solution: Optimum | None, name: str) -> None:
    from rewardrate.mdp.summary import summarize_result

    summaries = {"policy": summarize_result(evaluation)}
    indices = output.select_table_states(evaluation)
    columns = {"fraction of time": evaluation.stationary[indices].tolist()}
    output.print_rate(f"The {name}'s", evaluation)
    if solution is not None:
        summaries["optimal"] = summarize_result(solution)
        columns["optimal action"] = _list_optimal_actions(evaluation, solution, indices)
        output.print_rate("Optimal", solution)
        summary_output.print_comparison(summaries["optimal"], summaries["policy"], "optimal policy", "policy")
    print(f"Recurrent classes: {len(evaluation.periods):,}. Period: {evaluation.period}.")
    summary_output.print_details(summaries["policy"], summaries)
    output.print_policy_table(evaluation, columns)


def _find_solution_indices(evaluation: Evaluation, solution: Optimum, indices: Any) -> list[int]:
    """Return the indices in the solution's model of these states. A policy's own model may have fewer states."""
    from rewardrate.mdp.state_variables import StateLabels

    states, all_states = evaluation.mdp.states, solution.mdp.states
    if states is all_states:
        return list(indices)
    if isinstance(states, StateLabels) and isinstance(all_states, StateLabels):
        return list(all_states.find_indices(states.variables.decode_keys(states.keys[indices])))
    return [solution.policy.find_state_index(states[index]) for index in indices]


def _list_optimal_actions(evaluation: Evaluation, solution: Optimum, indices: Any) -> list[str | None]:
    return [
        output.format_choice(solution.policy.get_choice(index)) if index >= 0 else None
        for index in _find_solution_indices(evaluation, solution, indices)
    ]


def _print_evaluation_json(evaluation: Evaluation, solution: Optimum | None, extra_fields: Options) -> None:
    from rewardrate.mdp.summary import summarize_result

    mdp, summary = evaluation.mdp, summarize_result(evaluation)
    fields = {
        "optimal_rate": solution and solution.rate,
        "period": evaluation.period,
        "recurrent_classes": [list(map(str, states)) for states in evaluation.recurrent_classes],
        **summary_output.build_summary_fields(summary),
    }
    columns: dict[str, list[Any]] = {
        "stationary": evaluation.stationary.tolist(),
        "probabilities": output.group_by_state(mdp, evaluation.weights),
        "action_values": output.group_by_state(mdp, evaluation.pair_values),
    }
    if solution is not None:
        optimum, indices = summarize_result(solution), range(mdp.n_states)
        fields |= {"optimal_metrics": optimum.metrics, "improvement": optimum.compute_improvement(summary)}
        if optimum.shadow_prices:
            violations = list(map(str, summary.list_violations(optimum.constraints)))
            fields |= {"shadow_prices": optimum.shadow_prices, "violated_constraints": violations}
        rates = [*solution.rates.tolist(), None]  # the last is for index −1
        columns["optimal_action"] = _list_optimal_actions(evaluation, solution, indices)
        columns["optimal_rate"] = [rates[index] for index in _find_solution_indices(evaluation, solution, indices)]
    output.print_policy_json(evaluation, fields | extra_fields, columns)
