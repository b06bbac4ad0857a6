"""Conversion of NumPy values in labels to built-in types, so that equal labels are printed and exported alike."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

BUILTIN_SCALAR_TYPES = {str, int, float, bool, type(None)}


def to_builtin_labels(labels: Iterable[Any]) -> Sequence[Hashable]:
    """Convert each label. A sequence that computes its items, such as a range, is returned as it is."""
    if not isinstance(labels, Sequence):
        labels = list(labels)
    if not isinstance(labels, list | tuple):
        return labels
    types = set(map(type, labels))
    if types == {tuple}:
        types = set(map(type, chain.from_iterable(labels)))
    return labels if types <= BUILTIN_SCALAR_TYPES else list(map(to_builtin_label, labels))


def to_builtin_label(label: Any) -> Any:
    """Return an equal label without NumPy scalars. An array becomes a tuple."""
    if type(label) in BUILTIN_SCALAR_TYPES:
        return label
    if isinstance(label, np.generic):
        return label if label.dtype.kind in "mM" else label.item()  # a time's item can be a bare integer
    if type(label) in (tuple, frozenset):
        return type(label)(map(to_builtin_label, label))
    if isinstance(label, tuple) and hasattr(label, "_make"):
        return label._make(map(to_builtin_label, label))
    if isinstance(label, np.ndarray):
        return tuple(map(to_builtin_label, label)) if label.ndim else label.item()
    if dataclasses.is_dataclass(type(label)):
        converted = copy.copy(label)
        for field in dataclasses.fields(label):
            if field.compare:
                object.__setattr__(converted, field.name, to_builtin_label(getattr(label, field.name)))
        return converted if converted == label else label  # they differ if the class compares by identity
    return label
