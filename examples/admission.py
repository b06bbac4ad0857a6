"""Admission control for a small workshop: a continuous-time model defined by a function."""

import rewardrate as rr

CAPACITY = 20
ARRIVALS = {"rush": (0.5, 90), "regular": (1.5, 30)}  # jobs per day, and profit per job
SERVICE_RATE = 2  # jobs per day
WAITING_COST = 4  # per job in the shop per day
ACCEPTED_JOB_TYPES = {"take all": ["rush", "regular"], "rush only": ["rush"], "take none": []}


def list_events(job_count, action):
    """Yield each event's rate, next state and reward, and the reward per day until it occurs."""
    reward_per_day = -WAITING_COST * job_count
    for job_type in ACCEPTED_JOB_TYPES[action]:
        rate, profit = ARRIVALS[job_type]
        yield rate, job_count + 1, profit, reward_per_day
    yield SERVICE_RATE if job_count else 0, job_count - 1, 0, reward_per_day


model = rr.explore(
    list_events, 0, lambda job_count: ACCEPTED_JOB_TYPES if job_count < CAPACITY else ["take none"], continuous=True
)
best = rr.solve(model)
print(best)
baseline = rr.evaluate(model, lambda job_count: "take all" if job_count < CAPACITY else "take none")
print(f"Taking every job that fits earns {baseline.rate:.2f} a day.")
