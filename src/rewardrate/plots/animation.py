"""An animation of a trained agent on its task."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rewardrate.common.parameters import Bounds, validate_parameter
from rewardrate.engine.steppers import AgentStepper, handle_pause
from rewardrate.errors import InputError
from rewardrate.experiments.results.result import Result, resolve_setting
from rewardrate.experiments.results.setting import Setting
from rewardrate.plots import style
from rewardrate.tasks.drawing import draw

_FINITE_TASK_FPS, _CONTINUOUS_TASK_FPS = 4, 20
_MIN_FPS, _MAX_FPS = 0.1, 50  # GIF viewers do not support frame delays below 20 ms
_MAX_FRAME_COUNT = 5_000  # Pillow keeps all frames in memory
# In pixels.
_CAPTION_HEIGHT, _CAPTION_WIDTH, _CAPTION_FONT_SIZE = 26, 260, 14
_CAPTION_LEFT_PADDING, _CAPTION_TOP_PADDING = 8, 5


def animate(
    result: Result | Setting, path: str | os.PathLike[str], *, steps: int = 200, fps: float | None = None, run: int = 0
) -> None:
    """Write a GIF of a copy of a trained agent, which continues to act and learn from a new start of its task.

    Args:
        result: A setting, or a result on one task, whose best setting is used.
        path: The output file, with the suffix .gif.
        steps: The number of frames, one per step.
        fps: Frames per second; by default, 4 for a finite task and otherwise 20.
        run: The index of the run that trained the agent.
    """
    setting = resolve_setting(result)
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"path must have the suffix .gif; got {path}")
    steps = validate_parameter("steps", steps, Annotated[int, Bounds(1, _MAX_FRAME_COUNT)])
    if fps is None:
        fps = _FINITE_TASK_FPS if setting.is_finite else _CONTINUOUS_TASK_FPS
    fps = validate_parameter("fps", fps, Annotated[float, Bounds(_MIN_FPS, _MAX_FPS)])
    run = validate_parameter("run", run, int)
    if run not in setting.run_data.runs:
        first_run, last_run = setting.run_data.runs[[0, -1]]
        raise InputError(f"run={run} is not among this setting's {setting.runs} runs, from {first_run} to {last_run}")
    if setting.run_data.diverged[setting.run_data.runs == run].any():
        raise InputError(f"run={run} diverged and has no trained agent; select another run or setting")
    frames = _render_frames(setting, run, steps)
    next(frames).save(path, save_all=True, append_images=frames, duration=1000 / fps, loop=0)


def _render_frames(setting: Setting, run_index: int, frame_count: int) -> Iterator[Image.Image]:
    spaces, run = setting.runner.spaces, setting.runner.create_run(run_index)
    run.agent = AgentStepper(copy.deepcopy(setting.learner(run_index)), spaces, check_ranges=True)
    run.seed_streams(setting.seed + 1, run_index)
    run.start()
    for step in range(frame_count):
        caption = f"step {step}"
        if step:
            with np.errstate(over="ignore"):  # the random generator relies on integer overflow
                run.step()
            handle_pause(run)
            if elapsed_time := run.time_sum if run.timed else step:
                caption += f", {setting.objective} rate so far {spaces.sign * run.reward_sum / elapsed_time:z.3g}"
        yield _add_caption(Image.fromarray(draw(run.task.simulator, run.task.states.get_state(), spaces)), caption)


def _add_caption(image: Image.Image, caption: str) -> Image.Image:
    frame = Image.new("RGB", (max(image.width, _CAPTION_WIDTH), image.height + _CAPTION_HEIGHT), "white")
    frame.paste(image)
    position = _CAPTION_LEFT_PADDING, image.height + _CAPTION_TOP_PADDING
    ImageDraw.Draw(frame).text(position, caption, style.GRAY, ImageFont.load_default(_CAPTION_FONT_SIZE))
    return frame
