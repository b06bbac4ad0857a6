"""Renders tasks as images, for environments and animations."""

import numpy as np

from rewardrate.common.arrays import Array
from rewardrate.engine.spaces import Spaces, State
from rewardrate.engine.task import Simulator
from rewardrate.errors import InputError
from rewardrate.tasks.drawing.canvas import Canvas
from rewardrate.tasks.drawing.task_renderers import render_task
from rewardrate.tasks.finite import get_source_task

__all__ = ["draw"]


def draw(simulator: Simulator, state: State, spaces: Spaces) -> Array:
    """Return an image of a task's current state: uint8 of shape (height, width, 3).

    `simulator` and `spaces` come from `task.build()`, and `state` from the simulator's last `start` or `step`.
    The image comes from the task's `draw(state)` method if it has one, else from the renderer registered for its
    class, and by default is a generic diagram.
    """
    task = get_source_task(simulator)
    if hasattr(task, "draw"):
        return _validate_image(np.asarray(task.draw(state)), type(task).__name__)
    canvas = Canvas()
    render_task(task, canvas, state, spaces)
    return canvas.to_array()


def _validate_image(image: Array, class_name: str) -> Array:
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise InputError(
            f"{class_name}.draw must return uint8 of shape (height, width, 3), not {image.dtype} of shape {image.shape}"
        )
    return image
