"""The task that `LiveAgent`'s keywords describe."""

import dataclasses
from typing import Any

from rewardrate.engine.spaces import Spaces
from rewardrate.engine.task import Simulator, Task
from rewardrate.errors import InputError, make_unknown_name_error

_ACTION_KEYS = "n_actions", "action_low", "action_high"
_DESCRIPTION_KEYS = *_ACTION_KEYS, "n_states", "allowed", "low", "high", "objective", "timed", "episodic", "masked"


class DescribedTask(Task):
    """A task of which only the spaces are known."""

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__()
        for name in description.keys() - _DESCRIPTION_KEYS:
            raise make_unknown_name_error("LiveAgent argument", name, _DESCRIPTION_KEYS)
        has_actions = description.keys() & _ACTION_KEYS in ({"n_actions"}, {"action_low", "action_high"})
        if not has_actions or ("n_states" in description) == ({"low", "high"} <= description.keys()):
            raise InputError(
                "LiveAgent needs a task, or n_actions with either n_states or both low and high (for continuous "
                f"actions, action_low and action_high replace n_actions); got {', '.join(description) or 'none'}"
            )
        if description.get("masked") and "n_actions" not in description:
            raise InputError("masked=True needs n_actions, since continuous actions cannot be masked")
        vars(self).update(description)
        if description.get("timed"):
            self.duration = 1.0
        if description.get("episodic"):
            self.terminated = False
        if description.get("allowed") is not None and "n_states" not in description:
            raise InputError("allowed needs n_states; with low and high, use masked=True and pass each action_mask")

    def build(self) -> tuple[Simulator, Spaces]:
        simulator, spaces = super().build()
        return simulator, dataclasses.replace(spaces, has_dynamic_mask=bool(vars(self).get("masked")))
