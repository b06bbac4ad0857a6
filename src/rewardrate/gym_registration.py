"""Registers the tasks as Gymnasium environments without importing Gymnasium.

`gymnasium.make("rewardrate:rewardrate/Taxi-v0")` only imports this package, which has no effect if it is already
imported. So if this package is imported before Gymnasium, it installs a post-import hook.
"""

import functools
import sys

from rewardrate.common.import_hooks import ImportHook


def register_with_gymnasium() -> None:
    """Register the tasks now if Gymnasium has been imported, and otherwise as soon as it is."""
    if "gymnasium" in sys.modules:
        register_tasks()
    else:
        sys.meta_path.insert(0, ImportHook("gymnasium", lambda: register_tasks))


@functools.cache
def register_tasks() -> None:
    """Register `rewardrate/CLASS-v0` for each built-in task, and `rewardrate/Task-v0`, which takes `task=`."""
    from gymnasium import register

    from rewardrate.tasks.registry import get_class_names

    keywords_by_class = {class_name: {"task": name} for name, class_name in get_class_names().items()}
    for class_name, keywords in {"Task": {}, **keywords_by_class}.items():
        # `TaskEnv` validates its own calls, with less overhead than Gymnasium's two wrappers.
        environment_id, entry_point = f"rewardrate/{class_name}-v0", "rewardrate.gym:TaskEnv"
        register(environment_id, entry_point, order_enforce=False, disable_env_checker=True, kwargs=keywords)
