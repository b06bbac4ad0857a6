"""The memory and CPU limits of a Linux container, from the cgroup v1 and v2 files of this process.

A limit applies to all descendants of a cgroup, so every ancestor is read. An unlimited resource is `math.inf`.
"""

import math
import re
from pathlib import Path

PROCESS_CGROUPS_PATH, MOUNT_DIRECTORY = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit file, the usage file, and the key in memory.stat of the page cache that the kernel can reclaim.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def read_free_memory() -> float:
    """Return the number of bytes that this process can allocate before it reaches a memory limit."""
    free_bytes = math.inf
    for directory in _list_directories("memory"):
        for limit_name, usage_name, cache_key in _MEMORY_FILES:
            if (limit := _read_text(directory / limit_name)).isdigit():
                cache = re.search(rf"^{cache_key} (\d+)", _read_text(directory / "memory.stat"), re.MULTILINE)
                used_bytes = int(_read_text(directory / usage_name) or 0) - (int(cache[1]) if cache else 0)
                free_bytes = min(free_bytes, max(0, int(limit) - used_bytes))
    return free_bytes


def read_cpu_quota() -> float:
    """Return the CPU time that this process can use per unit of time, in cores."""
    core_count = math.inf
    for directory in _list_directories("cpu"):
        quota, period = _read_text(directory / "cpu.max").split() or (
            _read_text(directory / "cpu.cfs_quota_us"),
            _read_text(directory / "cpu.cfs_period_us"),
        )
        if quota.isdigit():  # "max" or "-1" if unlimited
            core_count = min(core_count, int(quota) / int(period))
    return core_count


def _list_directories(controller: str) -> list[Path]:
    """Return the process's cgroup directories and their ancestors. A container may have mounted only some of them."""
    directories = []
    for line in _read_text(PROCESS_CGROUPS_PATH).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, relative_path = MOUNT_DIRECTORY / (controller if controllers else ""), Path(path.lstrip("/"))
            directories += [root / ancestor for ancestor in (relative_path, *relative_path.parents)]
    return directories


def _read_text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
