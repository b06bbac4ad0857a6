"""How the optimal wear threshold for maintenance changes with the cost of a failure."""

import rewardrate as rr

for failure_cost in (0, 100, 10_000):
    model = rr.tasks.Maintenance(failure_cost=failure_cost).model
    best = rr.solve(model)
    wear, action = next((state, action) for state, action in best.policy.items() if action != "run")
    baseline = rr.evaluate(model, lambda state: "replace" if state == "broken" else "run")
    print(f"Failures at {failure_cost}: {action} at {wear}, for {best.rate:.2f} a period against {baseline.rate:.2f}")
