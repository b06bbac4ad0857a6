"""Accelerate a puck toward a goal whose position is resampled periodically."""

import math

from rewardrate.engine.spaces import State
from rewardrate.engine.task import Task
from rewardrate.jit.random import Stream
from rewardrate.values.tile_coding import TileCoding

SUBSTEP_COUNT, SUBSTEP_SECONDS = 4, 0.05  # of semi-implicit Euler integration
FRICTION = 0.5  # per second
RESTITUTION = 0.5  # the fraction of its speed that the puck retains in a collision with a wall


class PuckWorld(Task):
    """Move a puck toward a goal that is resampled every 300 steps; the reward is −distance (chapter 5).

    The state is the puck's position and velocity and the goal's position. Actions accelerate along −y, −x, +y and +x.
    """

    n_actions = 4
    low, high = (0.0, 0.0, -0.2, -0.2, 0.0, 0.0), (5.0, 5.0, 0.2, 0.2, 5.0, 5.0)
    features = TileCoding(tilings=32, intervals=3, bias=True)

    arena_size, puck_radius, goal_interval, max_reward = 5.0, 0.5, 300, 0.0
    accelerations_x, accelerations_y = (0.0, -0.1, 0.0, 0.1), (-0.1, 0.0, 0.1, 0.0)

    def setup(self) -> None:
        self.x = self.y = self.velocity_x = self.velocity_y = self.goal_x = self.goal_y = 0.0
        self.steps_until_change = self.goal_interval

    def start(self, rng: Stream) -> State:
        self.x, self.y = rng.uniform(0, self.arena_size), rng.uniform(0, self.arena_size)
        self.velocity_x = self.velocity_y = 0.0
        self.resample_goal(rng)
        return self.get_observation()

    def step(self, state: State, action: int, rng: Stream) -> tuple[State, float]:
        motion_x = self.integrate_motion(self.x, self.velocity_x, self.accelerations_x[action])
        self.x, self.velocity_x = self.resolve_collision(motion_x)
        motion_y = self.integrate_motion(self.y, self.velocity_y, self.accelerations_y[action])
        self.y, self.velocity_y = self.resolve_collision(motion_y)
        self.steps_until_change -= 1
        if self.steps_until_change == 0:
            self.resample_goal(rng)
        dx, dy = self.x - self.goal_x, self.y - self.goal_y
        return self.get_observation(), self.max_reward - math.sqrt(dx * dx + dy * dy)

    def integrate_motion(self, position: float, velocity: float, acceleration: float) -> tuple[float, float]:
        for _ in range(SUBSTEP_COUNT):
            velocity = (1 - SUBSTEP_SECONDS * FRICTION) * velocity + SUBSTEP_SECONDS * acceleration
            position += SUBSTEP_SECONDS * velocity
        return position, velocity

    def resolve_collision(self, motion: tuple[float, float]) -> tuple[float, float]:
        position, velocity = motion
        if position < self.puck_radius:
            return self.puck_radius, -RESTITUTION * velocity
        if position > self.arena_size - self.puck_radius:
            return self.arena_size - self.puck_radius, -RESTITUTION * velocity
        return position, velocity

    def resample_goal(self, rng: Stream) -> None:
        self.goal_x, self.goal_y = rng.uniform(0, self.arena_size), rng.uniform(0, self.arena_size)
        self.steps_until_change = self.goal_interval

    def get_observation(self) -> State:
        return self.x, self.y, self.velocity_x, self.velocity_y, self.goal_x, self.goal_y


class SmallPuckWorld(PuckWorld):
    """Chapter 3's PuckWorld: a unit arena, a goal resampled every 100 steps, and a reward of 0.1 − distance.

    Velocities are observed in units of 0.025. Actions accelerate along −x, +x, +y and −y.
    """

    low, high = (0.0, 0.0, -1.0, -1.0, 0.0, 0.0), (1.0,) * 6
    features = TileCoding(tilings=16, intervals=1)

    arena_size, puck_radius, goal_interval, max_reward = 1.0, 0.1, 100, 0.1
    accelerations_x, accelerations_y = (-0.002, 0.002, 0.0, 0.0), (0.0, 0.0, 0.002, -0.002)
    velocity_decay, velocity_unit = 0.95, 0.025

    def integrate_motion(self, position: float, velocity: float, acceleration: float) -> tuple[float, float]:
        return position + velocity, self.velocity_decay * velocity + acceleration

    def get_observation(self) -> State:
        unit = self.velocity_unit
        return self.x, self.y, self.velocity_x / unit, self.velocity_y / unit, self.goal_x, self.goal_y
