"""Naming the tasks and agents of a sweep, so that different ones never share a name."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rewardrate.common.parameter_syntax import format_assignments
from rewardrate.experiments.config.trial import TrialRecord
from rewardrate.experiments.execution.trial_runner import TrialRunner

Role = Literal["task", "agent"]


@dataclass
class _Definition:
    """One task or agent, with the hash of each combination of its parameters, and the trials that use it."""

    default_name: str
    source_path: str | None
    code_hash: str
    hashes: dict[str, set[str]] = field(default_factory=dict)
    runners: list[TrialRunner] = field(default_factory=list)

    def is_compatible(self, other: _Definition) -> bool:
        is_same_code = (self.default_name, self.code_hash) == (other.default_name, other.code_hash)
        is_same_file = self.source_path == other.source_path or None in (self.source_path, other.source_path)
        is_same_data = all(self.hashes.get(params, hashes) == hashes for params, hashes in other.hashes.items())
        return is_same_code and is_same_file and is_same_data


def assign_names(
    studies: Sequence[Sequence[TrialRunner]], records: Mapping[str, TrialRecord], output_directory: Path | None
) -> None:
    """Set the `names` of the runners of each study, given the `records` that `output_directory` already has.

    A stored task or agent keeps its name. Otherwise one from a file gets as much of its path as sets it apart, such as
    north/machine.csv, and any other gets a number.
    """
    for role in ("task", "agent"):
        stored_names = {
            os.path.normpath(output_directory / path): record[role]
            for record in records.values()
            if output_directory and (path := record.get("paths", {}).get(role))
        }
        definitions, used_names = _list_definitions(studies, role), set[str]()
        preferred_names = [_find_stored_name(definition, role, records, stored_names) for definition in definitions]
        for definition, stored_name in zip(definitions, preferred_names, strict=True):
            name = stored_name
            if name is None or name in used_names:
                reserved_names = used_names.union(filter(None, preferred_names))
                reserved_names.update(stored_names.values() if definition.source_path else ())
                candidates = _generate_names(definition, definitions)
                name = next(candidate for candidate in candidates if candidate not in reserved_names)
            used_names.add(name)
            for runner in definition.runners:
                runner.names[role] = name


def _list_definitions(studies: Sequence[Sequence[TrialRunner]], role: Role) -> list[_Definition]:
    definitions: list[_Definition] = []
    for runners in studies:
        first = runners[0]
        new = _Definition(first.names[role], first.source_paths.get(role), first.get_fingerprints(role).code_hash)
        if len(studies) > 1:
            for runner in runners:
                params = format_assignments(getattr(runner.trial, role).params)
                new.hashes.setdefault(params, set()).add(runner.get_fingerprints(role).combined_hash)
        if existing := next((definition for definition in definitions if definition.is_compatible(new)), None):
            existing.hashes |= new.hashes
        else:
            definitions.append(new)
        (existing or new).runners += runners
    return definitions


def _find_stored_name(
    definition: _Definition, role: Role, records: Mapping[str, TrialRecord], names_by_path: Mapping[str, str]
) -> str | None:
    stored_names = (records[runner.key][role] for runner in definition.runners if records and runner.key in records)
    return next(stored_names, names_by_path.get(definition.source_path or ""))


def _generate_names(definition: _Definition, definitions: Sequence[_Definition]) -> Iterator[str]:
    """Yield ever longer names, except those that would fit another of `definitions` from a different file."""
    other_names = {
        name
        for other in definitions
        if definition.source_path and other.source_path not in (None, definition.source_path)
        for name in _list_path_names(other)
    }
    yield from (name for name in _list_path_names(definition) if name not in other_names)
    yield from (f"{definition.default_name} #{number}" for number in itertools.count(2))


def _list_path_names(definition: _Definition) -> list[str]:
    name, parts = definition.default_name, Path(definition.source_path or "").parts[1:]
    class_suffix = "" if parts[-1:] == (name,) else f":{name}"
    return [name, *("/".join(parts[-count:]) + class_suffix for count in range(1, len(parts) + 1))]
