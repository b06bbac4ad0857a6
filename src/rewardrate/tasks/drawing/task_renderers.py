"""Renderers of built-in tasks, selected by the task's class. Lengths are fractions of the image size."""

import math
from functools import singledispatch

from rewardrate.engine.spaces import Spaces, State
from rewardrate.engine.task import Simulator
from rewardrate.tasks.continuous.catch import COLUMN_COUNT, NO_BALL, ROW_COUNT, WIND_OFFSETS, CatchBase, WindyCatch
from rewardrate.tasks.continuous.catcher import PADDLE_MAX_X, SCREEN_SIZE, Catcher
from rewardrate.tasks.continuous.pendulum import ContinuousPendulum, Pendulum
from rewardrate.tasks.continuous.puck_world import PuckWorld
from rewardrate.tasks.drawing.canvas import (
    BLACK,
    BLUE,
    GRAY,
    GREEN,
    LIGHT_GRAY,
    ORANGE,
    PINK,
    RED,
    WHITE,
    Canvas,
    Point,
    translate_point,
)
from rewardrate.tasks.drawing.generic_renderers import render_diagram
from rewardrate.tasks.tabular import taxi
from rewardrate.tasks.tabular.access_control import PRIORITIES, AccessControl

_SITE_COLORS = RED, GREEN, PINK, BLUE


@singledispatch
def render_task(task: Simulator, canvas: Canvas, state: State, spaces: Spaces) -> None:
    """Draw `state` on `canvas` with the renderer registered for the class of `task`, by default as a diagram."""
    render_diagram(canvas, state, spaces)


@render_task.register
def _render_puck_world(task: PuckWorld, canvas: Canvas, state: State, spaces: Spaces) -> None:
    def to_point(x: float, y: float) -> Point:
        return 0.05 + 0.9 * x / task.arena_size, 0.95 - 0.9 * y / task.arena_size

    puck, goal = to_point(task.x, task.y), to_point(task.goal_x, task.goal_y)
    canvas.fill_rectangle((0.05, 0.05), 0.9, 0.9, LIGHT_GRAY)
    canvas.draw_line(puck, goal, GRAY, 0.004)
    canvas.fill_circle(puck, 0.9 * task.puck_radius / task.arena_size, BLUE)
    canvas.draw_line(puck, to_point(task.x + 3 * task.velocity_x, task.y + 3 * task.velocity_y), BLACK)
    canvas.fill_circle(puck, 0.012, BLACK)
    canvas.draw_circle(goal, 0.04, ORANGE, 0.012)
    canvas.fill_circle(goal, 0.015, ORANGE)


@render_task.register
def _render_catcher(task: Catcher, canvas: Canvas, state: State, spaces: Spaces) -> None:
    paddle_width = (SCREEN_SIZE - PADDLE_MAX_X) / SCREEN_SIZE
    canvas.fill_rectangle((0, 0), 1, 1, LIGHT_GRAY)
    canvas.fill_rectangle((task.paddle_x / SCREEN_SIZE, 0.94), paddle_width, 0.04, BLUE)
    # A catch depends on |fruit_x − paddle_x|, so both centers are offset by half the paddle's width.
    canvas.fill_circle((task.fruit_x / SCREEN_SIZE + paddle_width / 2, task.fruit_y / SCREEN_SIZE), 0.03, RED)


@render_task.register
def _render_catch(task: CatchBase, canvas: Canvas, state: State, spaces: Spaces) -> None:
    cell_size = 0.9 / ROW_COUNT
    left = 0.5 - cell_size * COLUMN_COUNT / 2
    for row in range(ROW_COUNT):
        for column in range(COLUMN_COUNT):
            corner = left + column * cell_size + 0.003, 0.053 + row * cell_size
            canvas.fill_rectangle(corner, cell_size - 0.006, cell_size - 0.006, LIGHT_GRAY)
    for row, column in enumerate(task.ball_columns):
        if column != NO_BALL:
            center = left + (column + 0.5) * cell_size, 0.05 + (row + 0.5) * cell_size
            canvas.fill_circle(center, 0.35 * cell_size, RED)
    corner = left + task.paddle_column * cell_size, 0.95 - 0.6 * cell_size
    canvas.fill_rectangle(corner, cell_size, 0.4 * cell_size, BLUE)


@render_task.register
def _render_windy_catch(task: WindyCatch, canvas: Canvas, state: State, spaces: Spaces) -> None:
    _render_catch(task, canvas, state, spaces)
    direction = WIND_OFFSETS[task.wind_index]
    canvas.draw_text((0.14, 0.45), "wind" if direction else "no wind")
    if direction:
        canvas.draw_arrow((0.14 - 0.07 * direction, 0.52), (0.14 + 0.07 * direction, 0.52), BLACK)


@render_task.register
def _render_pendulum(task: Pendulum | ContinuousPendulum, canvas: Canvas, state: State, spaces: Spaces) -> None:
    pivot, length = (0.5, 0.5), 0.38
    angle_from_bottom = task.angle if isinstance(task, Pendulum) else task.angle + math.pi
    bob = translate_point(pivot, math.pi / 2 - angle_from_bottom, length)
    canvas.draw_circle(pivot, length, LIGHT_GRAY, 0.006)
    canvas.draw_circle(translate_point(pivot, -math.pi / 2, length), 0.075, ORANGE)
    canvas.draw_line(pivot, bob, BLACK, 0.018)
    canvas.fill_circle(pivot, 0.02, BLACK)
    canvas.fill_circle(bob, 0.06, BLUE)


@render_task.register
def _render_taxi(task: taxi.Taxi, canvas: Canvas, state: State, spaces: Spaces) -> None:
    if spaces.n_states != len(taxi.STATES):  # a subclass declares other states
        return render_diagram(canvas, state, spaces)
    x, y, passenger, goal = taxi.STATES[state]
    cell_size = 0.9 / taxi.GRID_SIZE

    def to_point(column: float, row: float) -> Point:
        return 0.05 + column * cell_size, 0.05 + row * cell_size

    def fill_cell(column: int, row: int, color: str) -> None:
        canvas.fill_rectangle(to_point(column + 0.02, row + 0.02), 0.96 * cell_size, 0.96 * cell_size, color)

    for column in range(taxi.GRID_SIZE):
        for row in range(taxi.GRID_SIZE):
            fill_cell(column, row, LIGHT_GRAY)
    for site, (column, row) in enumerate(taxi.SITES):
        fill_cell(column, row, _SITE_COLORS[site])
        if site == goal:
            canvas.draw_text(to_point(column + 0.5, row + 0.15), "goal", 0.045, WHITE)
    for column, row in taxi.WALLS:
        canvas.draw_line(to_point(column + 1, row), to_point(column + 1, row + 1), BLACK, 0.018)
    canvas.fill_rectangle(to_point(x + 0.12, y + 0.5), 0.76 * cell_size, 0.3 * cell_size, ORANGE)
    canvas.fill_rectangle(to_point(x + 0.28, y + 0.32), 0.44 * cell_size, 0.2 * cell_size, ORANGE)
    for wheel_offset in (0.3, 0.7):
        canvas.fill_circle(to_point(x + wheel_offset, y + 0.82), 0.09 * cell_size, BLACK)
    if passenger == taxi.ABOARD:
        _render_passenger(canvas, to_point(x + 0.5, y + 0.42), 0.07 * cell_size)
    else:
        column, row = taxi.SITES[passenger]
        _render_passenger(canvas, to_point(column + 0.16, row + 0.38), 0.09 * cell_size)


def _render_passenger(canvas: Canvas, head: Point, radius: float) -> None:
    canvas.fill_circle(head, radius, BLACK)
    canvas.fill_rectangle((head[0] - radius, head[1] + 1.3 * radius), 2 * radius, 2.6 * radius, BLACK)


@render_task.register
def _render_access_control(task: AccessControl, canvas: Canvas, state: State, spaces: Spaces) -> None:
    if spaces.n_states != (task.servers + 1) * len(PRIORITIES):  # a subclass declares other states
        return render_diagram(canvas, state, spaces)
    busy_count, priority = task.decode_state(state)
    column_count = math.ceil(math.sqrt(2 * task.servers))
    cell_size = min(0.9 / column_count, 0.4)
    canvas.fill_circle((0.5, 0.19), 0.045 + 0.01 * priority, ORANGE)
    canvas.draw_text((0.5, 0.19), priority, 0.07)
    canvas.draw_text((0.2, 0.19), "priority")
    canvas.draw_arrow((0.5, 0.33), (0.5, 0.41), GRAY)
    for server in range(task.servers):
        row, column = divmod(server, column_count)
        corner = 0.5 + (column - column_count / 2 + 0.06) * cell_size, 0.44 + row * cell_size
        canvas.fill_rectangle(corner, 0.88 * cell_size, 0.88 * cell_size, BLUE if server < busy_count else LIGHT_GRAY)
    canvas.draw_text((0.5, 0.94), f"{busy_count} busy, {task.servers - busy_count} free")
