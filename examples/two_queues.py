"""The optimal routing policy against joining the shorter queue, when one server is three times as fast as the other."""

import rewardrate as rr

CAPACITY = 30

model = rr.tasks.TwoQueues(places=CAPACITY, load=0.7, speed=3).model
best = rr.solve(model)
baseline = rr.evaluate(model, lambda lengths: "fast" if lengths[0] <= lengths[1] else "slow")
print(f"Cost per step: {best.rate:.2f} at best, {baseline.rate:.2f} by joining the shorter queue.")
for slow_length in range(5):
    threshold = next(length for length in range(CAPACITY + 1) if best.policy[length, slow_length] == "slow")
    print(f"With {slow_length} at the slow server, use it once the fast one has {threshold}.")
