"""Operations on columns of label indices, in which −1 is a blank cell."""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from rewardrate.common.arrays import Ints

EncodedLabels = tuple[list[Hashable], list[Ints]]  # labels, and columns of indices into them


def factorize_rows(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Return a code per distinct row, in order of first appearance, and each code's first row. A blank gives −1."""
    row_count = len(columns[0])
    keys = np.zeros(row_count, np.int64)
    for column in columns:
        keys = keys * (int(column.max()) + 2) + column + 1
        if keys.max() > row_count:  # keeps the keys from overflowing, and the tables below small
            keys = np.unique(keys, return_inverse=True)[1]
    rows = np.flatnonzero(np.logical_and.reduce([column >= 0 for column in columns]))
    first_rows = np.full(keys.max() + 1, row_count)
    np.minimum.at(first_rows, keys[rows], rows)
    codes, first_rows = np.full(len(first_rows), -1, np.int32), np.sort(first_rows[first_rows < row_count])
    codes[keys[first_rows]] = np.arange(len(first_rows))
    return codes[keys], first_rows


def combine_fields(fields: Sequence[EncodedLabels]) -> EncodedLabels:
    """Return the tuples of several fields' labels, and each column as indices into them. One field is unchanged."""
    if len(fields) == 1:
        return fields[0]
    field_codes = [np.concatenate(columns) for _, columns in fields]
    codes, first_rows = factorize_rows(field_codes)
    field_labels = [
        [labels[code] for code in column[first_rows].tolist()]
        for (labels, _), column in zip(fields, field_codes, strict=True)
    ]
    return list(zip(*field_labels, strict=True)), np.split(codes, len(fields[0][1]))


def remove_unused_labels(labels: list[Hashable], *columns: Ints) -> EncodedLabels:
    """Return the labels that occur in `columns`, in their order, and the columns as indices into them."""
    is_used = np.zeros(len(labels), bool)
    for column in columns:
        is_used[column] = True
    if is_used.all():
        return labels, list(columns)
    new_codes = np.cumsum(is_used, dtype=np.int32) - 1
    return list(compress(labels, is_used)), [new_codes[column] for column in columns]
