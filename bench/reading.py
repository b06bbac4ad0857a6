"""The time and memory of `read_mdp` in a new process, for each format, from a small file to millions of rows.

python bench/reading.py [--states 100000]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from helpers import sample_outcomes

from rewardrate.common.formatting import format_table

N_ACTIONS, SUCCESSOR_COUNT = 4, 10
READ_SCRIPT = """
import sys, time, warnings, numpy, rewardrate
warnings.simplefilter("ignore")
wall_start, cpu_start = time.perf_counter(), time.process_time()
mdp = rewardrate.read_mdp(sys.argv[1])
wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
peak_kilobytes = int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
print(f"{len(mdp.reward):,} {wall_seconds:.2f} {cpu_seconds:.2f} {peak_kilobytes / 1e6:.2f}")
"""


def build_random_table(n_states, decimals=None):
    columns = sample_outcomes(np.random.default_rng(0), max(n_states, 1), N_ACTIONS, SUCCESSOR_COUNT)
    if decimals is not None:
        columns["probability"] = columns["probability"].round(decimals)
    return pa.table(columns)


def write_decimal_comma_csv(table, path):
    pyarrow.csv.write_csv(table, path)
    path.write_bytes(path.read_bytes().replace(b",", b";").replace(b".", b",").replace(b"\n", b"\r\n"))


def write_ragged_csv(table, path):
    """Write a header with one more column than the rows have."""
    pyarrow.csv.write_csv(table, path)
    path.write_bytes(path.read_bytes().replace(b"\n", b",note\n", 1))


def write_workbook(table, path):
    table.to_pandas().to_excel(path, index=False)


def main(n_states):
    large_table, medium_table = build_random_table(n_states), build_random_table(n_states // 10)
    cases = [
        ("small CSV", ".csv", pyarrow.csv.write_csv, build_random_table(3)),
        ("CSV", ".csv", pyarrow.csv.write_csv, medium_table),
        ("CSV", ".csv", pyarrow.csv.write_csv, large_table),
        ("CSV, semicolons and decimal commas", ".csv", write_decimal_comma_csv, large_table),
        ("CSV, probabilities rounded to 6 decimals", ".csv", pyarrow.csv.write_csv, build_random_table(n_states, 6)),
        ("CSV, rows of unequal length", ".csv", write_ragged_csv, medium_table),
        ("CSV, rows of unequal length", ".csv", write_ragged_csv, large_table),
        ("Parquet", ".parquet", pyarrow.parquet.write_table, medium_table),
        ("Parquet", ".parquet", pyarrow.parquet.write_table, large_table),
        ("workbook", ".xlsx", write_workbook, build_random_table(n_states // 1000)),
        ("workbook", ".xlsx", write_workbook, build_random_table(n_states // 100)),
    ]
    rows = []
    for name, suffix, write_table, table in cases:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model").with_suffix(suffix)
            write_table(table, path)
            rows.append((name, *subprocess.check_output([sys.executable, "-c", READ_SCRIPT, path], text=True).split()))
    print(format_table(("file", "outcomes", "seconds", "CPU seconds", "peak GB"), rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--states", type=int, default=100_000)
    main(parser.parse_args().states)
