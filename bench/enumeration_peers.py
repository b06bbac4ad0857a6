"""Solve one case of bench/enumeration.py with a peer, and print its rate and CPU seconds. Imports are not timed.

pip install dynaplex==1.14.1
pip install --no-deps mdpax==0.2.2 && pip install chex hydra-core jax jaxtyping loguru numpyro orbax-checkpoint
"""

import json
import os
import sys
import time


def read_cpu_seconds():
    """Include child processes, such as a compiler."""
    return time.process_time() + sum(os.times()[2:4])


def solve_lost_sales(penalty, lead_time):
    from dynaplex import ExactSolver
    from dynaplex.modelling import DiscreteDist
    from dynaplex.models.lost_sales import LostSalesMDP

    start = read_cpu_seconds()
    model = LostSalesMDP(p=float(penalty), h=1.0, leadtime=lead_time, demand_dist=DiscreteDist.poisson(5.0))
    result = ExactSolver(model).solve()
    return {"rate": result.cost, "states": result.stats["states"], "seconds": read_cpu_seconds() - start}


def solve_two_perishables(life, max_order_a, max_order_b):
    """mdpax stops at a span of 1e-4, where rewardrate's bounds agree to nine digits."""
    from mdpax.problems.perishable_inventory.hendrix_two_product import HendrixTwoProductPerishable
    from mdpax.solvers.relative_value_iteration import RelativeValueIteration

    start = read_cpu_seconds()
    limits = {"max_order_quantity_a": max_order_a, "max_order_quantity_b": max_order_b}
    problem = HendrixTwoProductPerishable(
        max_useful_life=life, demand_poisson_mean_a=7.0, demand_poisson_mean_b=3.0, **limits
    )
    solver = RelativeValueIteration(problem, epsilon=1e-4, verbose=0)
    setup_seconds = read_cpu_seconds() - start
    result = solver.solve()
    result.policy.block_until_ready()
    return {"rate": float(result.info.gain), "setup_seconds": setup_seconds, "seconds": read_cpu_seconds() - start}


if __name__ == "__main__":
    name, params = json.loads(sys.argv[1])
    print(json.dumps({"lost-sales": solve_lost_sales, "two-perishables": solve_two_perishables}[name](**params)))
