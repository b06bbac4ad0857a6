"""Building blocks of learners: rate estimators, policies, step sizes, schedules, buffers and models."""
