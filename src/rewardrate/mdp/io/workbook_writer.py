"""Writing Excel workbooks in which text stays text."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from rewardrate.errors import InputError

MAX_ROW_COUNT = 2**20 - 1  # below the header
MAX_CELL_LENGTH = 32_767
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 12, 60  # characters
_WIDTH_SAMPLE_SIZE = 100  # rows
# The format writes a character that XML cannot hold as _xHHHH_, and so the underscore of any text that looks like that.
_ESCAPED_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

Sheet = Mapping[str, Sequence[Any]]  # columns by heading


def write_workbook(file: BinaryIO, sheets: Mapping[str, Sheet]) -> None:
    for columns in sheets.values():
        _check_sheet_size(columns)
    workbook = Workbook(write_only=True)
    for title, columns in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.freeze_panes = "A2"
        for number, (heading, cells) in enumerate(columns.items(), 1):
            length = max(len(cell) for cell in (heading, *cells[:_WIDTH_SAMPLE_SIZE]) if isinstance(cell, str))
            width = min(max(length + 2, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
            sheet.column_dimensions[get_column_letter(number)].width = width
        header = _create_cells(sheet, columns)
        for cell in header:
            cell.font = Font(bold=True)
        sheet.append(header)
        for row in zip(*columns.values(), strict=True):
            sheet.append(_create_cells(sheet, row))
    workbook.save(file)


def _check_sheet_size(columns: Sheet) -> None:
    for heading, cells in columns.items():
        if len(cells) > MAX_ROW_COUNT:
            raise InputError(f"{len(cells):,} rows exceed a worksheet's {MAX_ROW_COUNT:,}; write .csv or .parquet")
        if any(isinstance(cell, str) and len(cell) > MAX_CELL_LENGTH for cell in cells):
            raise InputError(f"a label in {heading!r} exceeds {MAX_CELL_LENGTH:,} characters; write .csv or .parquet")


def _create_cells(sheet: Any, values: Iterable[Any]) -> list[Any]:
    cells = []
    for value in values:
        if isinstance(value, str) or (isinstance(value, float) and math.isinf(value)):
            value = _create_text_cell(sheet, str(value))
        cells.append(value)
    return cells


def _create_text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, _ESCAPED_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
    cell.data_type = "s"  # openpyxl takes =1+1 for a formula, and #N/A for an error
    if text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # it stays text when a user edits it
    return cell
