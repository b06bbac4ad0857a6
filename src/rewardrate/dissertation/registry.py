"""The figure groups, and the order of the figures in the dissertation."""

from rewardrate.dissertation.figures import (
    chapter3_control,
    chapter3_prediction,
    chapter3_tiles,
    chapter4_instability,
    chapter4_off_policy,
    chapter4_traces,
    chapter5_access_control,
    chapter5_catch,
    chapter5_off_policy,
    chapter5_pendulum,
    chapter5_prediction,
    chapter5_puck_world,
    exact,
)

# Slowest first, to balance the load across worker processes.
FIGURE_GROUPS = [
    chapter5_pendulum.GROUP,
    chapter5_catch.GROUP,
    chapter5_puck_world.GROUP,
    *chapter3_tiles.GROUPS,
    chapter3_control.GROUP,
    chapter4_off_policy.GROUP,
    chapter4_traces.GROUP,
    chapter4_instability.GROUP,
    chapter5_off_policy.GROUP,
    chapter5_prediction.GROUP,
    chapter5_access_control.GROUP,
    chapter3_prediction.GROUP,
    exact.GROUP,
]
FIGURE_NAMES = [
    "2.1",
    *(f"3.{index}" for index in range(1, 9)),
    *("4.2", "4.3", "4.4", "section-4.4", "table-4.1", "4.5", "4.6", "4.7", "4.8"),
    *("5.1", "5.2", "5.3", "section-5.3", "5.4", "table-5.1"),
    *(f"5.{index}" for index in range(5, 14)),
    *(f"B.{index}" for index in range(1, 5)),
    "lecture",
]
DQN_FIGURE_NAMES = ["5.10", "5.11", "5.13", "B.3", "B.4"]
