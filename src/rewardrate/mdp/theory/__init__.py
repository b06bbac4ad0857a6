"""The theory of Naik (2024), as exact functions of a finite model."""

from rewardrate.mdp.numerics.structure import is_communicating
from rewardrate.mdp.theory.critical_discount_search import critical_discount, rate_lost
from rewardrate.mdp.theory.discounting import (
    CenteringFixedPoint,
    DiscountedSolution,
    Laurent,
    Values,
    centered_values,
    centering_fixed_point,
    discounted_objective,
    discounted_values,
    laurent,
    solve_discounted,
)
from rewardrate.mdp.theory.lambda_returns import ErrorBound, LambdaOperator, lambda_operator, td_error_bound
from rewardrate.mdp.theory.td import (
    ErrorVariances,
    ExpectedUpdate,
    FixedPoint,
    algorithm_1_off_matrix,
    algorithm_1_off_update,
    algorithm_1_update,
    algorithm_2_update,
    error_variances,
    is_stable,
    lambda_bound,
    td_fixed_point,
)

__all__ = [
    "CenteringFixedPoint",
    "DiscountedSolution",
    "ErrorBound",
    "ErrorVariances",
    "ExpectedUpdate",
    "FixedPoint",
    "LambdaOperator",
    "Laurent",
    "Values",
    "algorithm_1_off_matrix",
    "algorithm_1_off_update",
    "algorithm_1_update",
    "algorithm_2_update",
    "centered_values",
    "centering_fixed_point",
    "critical_discount",
    "discounted_objective",
    "discounted_values",
    "error_variances",
    "is_communicating",
    "is_stable",
    "lambda_bound",
    "lambda_operator",
    "laurent",
    "rate_lost",
    "solve_discounted",
    "td_error_bound",
    "td_fixed_point",
]
