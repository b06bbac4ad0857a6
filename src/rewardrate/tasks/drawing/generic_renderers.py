"""Diagrams that need only a task's spaces."""

import math

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.common.formatting import escape_control_characters
from rewardrate.engine.spaces import Spaces, State
from rewardrate.mdp.model import MDP
from rewardrate.tasks.drawing.canvas import (
    BLACK,
    BLUE,
    GRAY,
    LIGHT_GRAY,
    ORANGE,
    SKY_BLUE,
    WHITE,
    Canvas,
    translate_point,
)

# Limits of what is legible in one image.
_MAX_NODE_COUNT = 20
_MAX_CELL_COUNT = 40**2
_MAX_CAPTION_LENGTH, _MAX_NODE_LABEL_LENGTH = 36, 3  # characters
_MIN_LABELED_BAR_HEIGHT = 0.04  # a fraction of the image height


def render_diagram(canvas: Canvas, state: State, spaces: Spaces) -> None:
    """Draw a real-valued state as bars, and a discrete one in a graph or grid of all states."""
    if spaces.n_states is None:
        return _render_bars(canvas, state, spaces)
    model = spaces.model
    if model and spaces.n_states <= _MAX_NODE_COUNT:
        _render_graph(canvas, state, model)
    else:
        _render_grid(canvas, state, spaces.n_states, _get_successors(model, state) if model else set())
    label = escape_control_characters(model.states[state] if model else state)
    canvas.draw_text((0.5, 0.95), f"state: {label}"[:_MAX_CAPTION_LENGTH])


def _get_successors(model: MDP, state: int) -> set[int]:
    start, stop = model.outcome_start[model.pair_start[state : state + 2]]
    return set(model.next_state[start:stop].tolist())


def _render_graph(canvas: Canvas, state: int, model: MDP) -> None:
    n_states = model.n_states
    node_angles = [math.pi + 2 * math.pi * node / n_states for node in range(n_states)]
    centers = [translate_point((0.5, 0.46), angle, 0.34) for angle in node_angles]
    radius = min(0.065, 0.8 / n_states)
    for source in sorted(range(n_states), key=lambda node: node == state):  # the current state's edges are drawn last
        color, width = (ORANGE, 0.008) if source == state else (GRAY, 0.003)
        for target in _get_successors(model, source):
            start, end = centers[source], centers[target]
            angle = math.atan2(end[1] - start[1], end[0] - start[0])
            if target == source:
                canvas.draw_circle(translate_point(start, node_angles[source], radius), 0.7 * radius, color, width)
            else:
                canvas.draw_arrow(start, translate_point(end, angle, -radius), color, width)
    for node, center in enumerate(centers):
        label = escape_control_characters(model.states[node])
        text = label if len(label) <= _MAX_NODE_LABEL_LENGTH else node
        canvas.fill_circle(center, radius, BLUE if node == state else LIGHT_GRAY)
        canvas.draw_text(center, text, 0.85 * radius, WHITE if node == state else BLACK)


def _render_grid(canvas: Canvas, state: int, n_states: int, successors: set[int]) -> None:
    states_per_cell = math.ceil(n_states / _MAX_CELL_COUNT)
    cell_count = math.ceil(n_states / states_per_cell)
    column_count = math.ceil(math.sqrt(cell_count))
    cell_size = 0.84 / column_count
    colors = {successor // states_per_cell: SKY_BLUE for successor in successors} | {state // states_per_cell: ORANGE}
    for cell in range(cell_count):
        row, column = divmod(cell, column_count)
        corner = 0.08 + column * cell_size, 0.05 + row * cell_size
        canvas.fill_rectangle(corner, 0.85 * cell_size, 0.85 * cell_size, colors.get(cell, LIGHT_GRAY))


def _render_bars(canvas: Canvas, state: Floats, spaces: Spaces) -> None:
    """Fill a bar for each entry x of `state` to (x − low) / (high − low), or to (1 + tanh x) / 2 if unbounded."""
    assert spaces.low is not None
    assert spaces.high is not None
    with np.errstate(all="ignore"):
        fractions = (np.asarray(state) - spaces.low) / (spaces.high - spaces.low)
    is_bounded = np.isfinite(spaces.high - spaces.low) & np.isfinite(fractions)
    fractions = np.where(is_bounded, fractions.clip(0, 1), (1 + np.tanh(state)) / 2)
    height = min(0.9 / len(fractions), 0.15)
    for index, fraction in enumerate(fractions):
        top = 0.5 + (index - len(fractions) / 2) * height
        canvas.fill_rectangle((0.05, top), 0.68, 0.75 * height, LIGHT_GRAY)
        canvas.fill_rectangle((0.05, top), 0.68 * fraction, 0.75 * height, BLUE)
        if height > _MIN_LABELED_BAR_HEIGHT:
            canvas.draw_text((0.86, top + 0.375 * height), f"{state[index]:.3g}", 0.045)
