from pathlib import Path

import click

from rewardrate.cli import arguments, output, summary_output, table_options
from rewardrate.cli.report_options import ReportOptions, add_report_options
from rewardrate.cli.table_options import Options


@click.command(short_help="Recommend a policy from a log.")
@click.argument("log_path", type=arguments.PATH, metavar="LOG")
@arguments.baseline_option
@arguments.policy_output_option
@add_report_options()
@arguments.json_option
@table_options.add_read_options()
@table_options.add_policy_options()
def fit(
    log_path: Path,
    baseline: str | None,
    output_path: Path | None,
    report_options: ReportOptions,
    as_json: bool,
    read_options: Options,
    policy_options: Options,
) -> None:
    """Recommend a policy from a log, with its estimated rate and a 95% confidence interval.

    A log (CSV, TSV, Excel or Parquet) has one row per transition: state, action, then reward or cost, and
    optionally next_state and duration. Without next_state, it is the state in the unit's next row. Without
    --baseline, a report gives the saving over the logged policy.

    For example: rewardrate fit log.csv --group-by machine --time date --column state=vibration --bins 8
    """
    from rewardrate import mdp
    from rewardrate.mdp.io.writers import check_output_path, write_policy
    from rewardrate.mdp.summary import summarize_result

    (baseline_policy,) = arguments.load_policies(policy_options, baseline, is_first_protected=True)
    log = mdp.read_log(log_path, **read_options)
    if output_path:
        check_output_path(output_path)
    baseline_estimate = mdp.evaluate_log(log, baseline_policy) if baseline else None
    estimate = mdp.fit(log)
    if output_path:
        write_policy(estimate, output_path)
    summary = summarize_result(estimate)
    baseline_summary = summarize_result(baseline_estimate) if baseline_estimate else None
    json_fields = summary_output.build_baseline_fields(summary, baseline_summary)
    output.print_estimate(estimate, "The recommended policy's estimated", as_json, **json_fields)
    if baseline_estimate and baseline_summary and not as_json:
        print()
        output.print_estimated_rate("The baseline's estimated", baseline_estimate)
        summary_output.print_comparison(summary, baseline_summary, "recommended policy", "baseline")
    report_options.write_plot(estimate)
    report_options.write_log_report(estimate, log, log_path.name, baseline_estimate)
