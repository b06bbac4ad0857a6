"""Gymnasium adapters: tasks as environments, and environments as tasks. Importing this registers the tasks."""

from rewardrate.gym.environment import TaskEnv
from rewardrate.gym_registration import register_tasks
from rewardrate.tasks.gym_adapter.continuing import Continuing
from rewardrate.tasks.gym_adapter.task import GymTask

__all__ = ["Continuing", "GymTask", "TaskEnv"]

register_tasks()
