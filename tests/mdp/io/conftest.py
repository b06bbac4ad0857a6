import csv

import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Relative paths keep a test's name out of the error messages that it matches."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_csv():
    def write_rows(rows, delimiter=",", encoding="utf-8", path="table.csv"):
        with open(path, "w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return path

    return write_rows
