"""Numbers in text and in typed cells, and the sheets of a workbook."""

from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from rewardrate import InputError, read_log, read_mdp

HEADER = ["state", "action", "next_state", "reward"]


def make_rows(rewards):
    return [HEADER, *(["a", "go", "a", reward] for reward in rewards)]


def write_workbook(hidden_names=(), **rows_by_name):
    workbook = openpyxl.Workbook()
    for name, rows in rows_by_name.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden_names else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save("book.xlsx")
    return "book.xlsx"


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2.500", "0,5"], [2500, 0.5]),
        (["2.500", "0.5"], [2.5, 0.5]),
        (["2,500", "1,000,000"], [2500, 1e6]),
        (["2.500"] * 300 + ["1.000.000"], [2500] * 300 + [1e6]),
        (["1 234,5", "1\N{NARROW NO-BREAK SPACE}000", "1,5E-2"], [1234.5, 1000, 0.015]),
        (["CHF 1'234.50", "12-", "(3.5)"], [1234.5, -12, -3.5]),
        (["０．７５", "１２"], [0.75, 12]),
        ([" -   € ", "–", "-1.200,00 €"], [0, 0, -1200]),
    ],
)
def test_one_decimal_mark_holds_for_the_file(write_csv, delimiter, cells, expected):
    assert read_log(write_csv(make_rows(cells), delimiter)).reward.tolist() == expected


@pytest.mark.parametrize("delimiter", ";\t|")
def test_ambiguous_decimal_mark_requires_the_option(write_csv, delimiter):
    path = write_csv(make_rows(["7", "2.500"]), delimiter)
    with pytest.raises(InputError, match=r"row 3: reward '2.500' could be 2.5 or 2500.*--decimal ,"):
        read_log(path)
    assert [read_log(path, decimal=mark).reward[1] for mark in ".,"] == [2.5, 2500]


def test_probability_determines_the_decimal_mark(write_csv):
    path = write_csv([[*HEADER, "probability"], ["a", "go", "a", "2,500", "1,000"]], ";")
    assert read_mdp(path).reward.tolist() == [2.5]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["0,5", "0.5"], {}, "row 2: reward '0,5' has a decimal comma, but row 3: reward '0.5' has a decimal point"),
        (["0.5"], {"decimal": ","}, "'0.5' is not a number with the decimal mark ','"),
        (["0,5", "1_0"], {}, "row 3: reward '1_0' is not a number"),
        (["12 34"], {}, "'12 34' is not a number"),
        (["NA"], {}, "'NA' is not a number"),
        (["$5", "5 €"], {}, "use one currency"),
        (["5"], {"encoding": "klingon"}, "unknown encoding 'klingon'"),
        (["5 €"], {"encoding": "ascii"}, "not in the encoding 'ascii'"),
    ],
)
def test_invalid_number_or_encoding_is_rejected(write_csv, cells, options, message):
    with pytest.raises(InputError, match=message):
        read_log(write_csv(make_rows(cells), ";"), **options)


def test_numeric_cell_does_not_depend_on_the_decimal_mark():
    rows = make_rows([2.125, "0,5", "1.500", 3])
    for source in (write_workbook(log=rows), pd.DataFrame(rows[1:], columns=HEADER)):
        assert read_log(source).reward.tolist() == [2.125, 0.5, 1500, 3]


def test_hidden_sheet_is_read_only_by_name():
    path = write_workbook(["draft"], draft=make_rows([9]), final=make_rows([1]))
    assert (read_log(path).reward[0], read_log(path, sheet="draft").reward[0]) == (1, 9)
    with pytest.raises(InputError, match=r"no visible sheet.*--sheet draft"):
        read_log(write_workbook(["draft"], draft=make_rows([9])))


def test_optional_column_does_not_select_a_sheet():
    path = write_workbook(new=make_rows([1]), old=[[*HEADER, "duration"], ["a", "go", "a", 9, 1]])
    with pytest.raises(InputError, match="sheets 'new' and 'old'"):
        read_log(path)


def test_each_reader_selects_its_kind_of_sheet():
    path = write_workbook(log=make_rows([1]), model=[[*HEADER, "probability"], ["a", "go", "a", 2, 1]])
    assert (read_log(path).reward[0], read_mdp(path).reward[0]) == (1, 2)


def test_corrupt_parquet_page_is_rejected():
    path, table = Path("log.parquet"), pa.table(dict(zip(HEADER, (["up"], ["repair"], ["up"], [1.0]), strict=True)))
    pyarrow.parquet.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"repair", b"retire"))
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_log(path)


@pytest.mark.parametrize(("cell", "expected"), [("5,-", 5), ("1.200,– €", 1200), ("CHF 5.–", 5), ("5-", -5)])
def test_dash_after_decimal_mark_is_not_a_sign(write_csv, cell, expected):
    path = write_csv([["state", "action", "next_state", "reward"], ["up", "go", "up", cell]], ";")
    assert read_log(path).reward.tolist() == [expected]
