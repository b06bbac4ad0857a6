import subprocess
import sys
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from rewardrate import InputError, read_mdp
from rewardrate.mdp.io.probability_rounding import RoundingWarning

HEADER = "state,action,next_state,probability,cost\n"
CANONICAL_CSV = HEADER + "new,run,new,0.75,1.5\nnew,run,usé,0.25,1.5\nusé,réparer,new,1,1200.5\nusé,run,usé,1,-4\n"
EXPECTED_OUTCOMES = [
    ["new", "run", "new", 0.75, 1.5],
    ["new", "run", "usé", 0.25, 1.5],
    ["usé", "run", "usé", 1, -4],
    ["usé", "réparer", "new", 1, 1200.5],
]
SEMICOLON_CSV = CANONICAL_CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, name="model.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_mdp(tmp_path / name, **options)

    return read_content


def get_rows(mdp):
    return mdp.to_frame().to_numpy().tolist()


CSV_VARIANTS = {
    "canonical": CANONICAL_CSV,
    "semicolons": SEMICOLON_CSV,
    "tabs": CANONICAL_CSV.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLON_CSV.replace(";", "\t"),
    "byte-order mark": CANONICAL_CSV.encode("utf-8-sig"),
    "crlf line endings": SEMICOLON_CSV.replace("\n", "\r\n"),
    "a code page outside the cells": "Coût\n".encode("cp1252")
    + CANONICAL_CSV.encode().replace(b"cost", b"cost (\x80)"),
    "utf-16 without byte-order mark": CANONICAL_CSV.encode("utf-16-be"),
    "utf-16": CANONICAL_CSV.replace(",", "\t").encode("utf-16"),
    "cr line endings": CANONICAL_CSV.replace("\n", "\r"),
    "decomposed accents": CANONICAL_CSV.replace("usé", "use\N{COMBINING ACUTE ACCENT}", 1),
    "header spelling": CANONICAL_CSV.replace(HEADER, " State ,ACTION,Next State,Probability,Cost ($)\n"),
    "title": "Pumps: state, action; cost\n\n" + SEMICOLON_CSV,
    "title with a quotation mark": '"Pumps, 5 inch\n' + CANONICAL_CSV,
    "comma in a heading": SEMICOLON_CSV.replace("cost", "cost (€, net)"),
    "separator hint": "sep=;\n" + SEMICOLON_CSV,
    "blank lines": CANONICAL_CSV.replace("\n", "\n\n"),
    "blank cells and spaces": CANONICAL_CSV.replace("\n", "\n,,,,\n  \n"),
    "spaces": CANONICAL_CSV.replace(",", " , "),
    "quoted after spaces": CANONICAL_CSV.replace(",", ", ").replace(" usé", ' "usé"'),
    "trailing commas": HEADER + CANONICAL_CSV.removeprefix(HEADER).replace("\n", ",\n"),
    "notes on some rows": CANONICAL_CSV.replace("cost", "cost,note").replace("-4", '-4,"two\nlines"'),
    "reordered": "".join(",".join(["x", *line.split(",")[::-1]]) + "\n" for line in CANONICAL_CSV.splitlines()),
    "percent and fraction": CANONICAL_CSV.replace("0.75", "75%").replace("0.25", "1/4"),
    "accounting": CANONICAL_CSV.replace("1200.5", '"$1,200.50"').replace("-4", "(4)"),
    "european thousands": SEMICOLON_CSV.replace("1200,5", "1.200,50 €").replace("-4", "−4"),
}


@pytest.mark.parametrize("content", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_read_mdp_accepts_csv_variants(read_content, content):
    mdp = read_content(content)
    assert (mdp.objective, get_rows(mdp)) == ("cost", EXPECTED_OUTCOMES)


@pytest.mark.parametrize(("label", "encoding"), [("usé", "cp1252"), ("usй", "cp1251"), ("故障", "cp932")])
def test_read_mdp_rejects_code_page_labels(read_content, label, encoding):
    text = HEADER + "a,stay,a,0,0\n" * 3000 + f"a,{label},a,1,0\na,stay,a,1,0\n"  # usé and usй encode to the same bytes
    assert read_content(text).actions == ["stay", label]
    with pytest.raises(InputError, match=r"row 3002: action .* not UTF-8.*encoding=.*--encoding"):
        read_content(text.encode(encoding))
    assert read_content(text.encode(encoding), encoding=encoding).actions == ["stay", label]


def test_file_labels_are_text_in_order_of_first_appearance(read_content):
    labels = ["NA", "007", "1", "1.0", "7", "null", "=1+1"]
    lines = [f"{state},go,{labels[-1 - index]},1,0\n" for index, state in enumerate(labels)]
    mdp = read_content(HEADER + "".join(lines), start=7, distinct_labels=True)
    assert mdp.states == labels
    assert mdp.start.tolist() == [0, 0, 0, 0, 1, 0, 0]


def test_dataframe_labels_keep_their_types():
    states = [(0, "a"), 1]
    frame = pd.DataFrame(
        {"state": states, "action": 5, "next_state": states[::-1], "probability": 1, "reward": [2, "1/2"]}
    )
    assert get_rows(read_mdp(frame)) == [[(0, "a"), 5, 1, 1, 2], [1, 5, (0, "a"), 1, 0.5]]


def test_read_mdp_accepts_parquet_and_indexed_dataframe(read_content, tmp_path):
    frame = read_content(CANONICAL_CSV).to_frame()
    frame.astype({"state": "category"}).to_parquet(tmp_path / "model.parquet")
    assert (
        get_rows(read_mdp(tmp_path / "model.parquet"))
        == get_rows(read_mdp(frame.set_index(["state", "action"])))
        == EXPECTED_OUTCOMES
    )


def test_workbook_reader_selects_sheet_and_header(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("pump")
    for row in [
        [],
        ["Pump"],
        [None, *HEADER.strip().split(",")],
        [None, 1, "go", "007", 1, 2.5],
        [],
        [None, "007", "go", 1, "100%", 3],
    ]:
        sheet.append(row)
    workbook.save(tmp_path / "model.xlsx")
    assert get_rows(read_mdp(tmp_path / "model.xlsx")) == [["1", "go", "007", 1, 2.5], ["007", "go", "1", 1, 3]]

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "model.xlsx")
    with pytest.raises(InputError, match="sheets 'pump' and 'pump Copy'"):
        read_mdp(tmp_path / "model.xlsx")


def test_workbook_error_cells_are_not_blank(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [HEADER.strip().split(","), ["a", "go", "a", 1, 2], ["#REF!"] * 5]:
        workbook.active.append(row)
    workbook.save(tmp_path / "model.xlsx")
    with pytest.raises(InputError, match="row 3: probability '#REF!' is not a number"):
        read_mdp(tmp_path / "model.xlsx")


def test_read_mdp_rejects_file_exceeding_free_memory(read_content, monkeypatch):
    monkeypatch.setattr("rewardrate.mdp.io.tabular.readers.TEXT_MEMORY_FACTOR", 1e14)
    with pytest.raises(InputError, match=r"model\.csv: reading the file would need .* GB"):
        read_content(CANONICAL_CSV)


def test_dollar_amount_comma_is_thousands_separator(read_content):
    assert read_content(HEADER + 'a,go,a,1,"$1,300"').reward.tolist() == [-1300]


def make_single_pair_csv(probabilities):
    return HEADER + "".join(f"a,go,a,{probability},1\n" for probability in probabilities.split())


@pytest.mark.parametrize(
    "probabilities",
    [
        "0.333 0.333 0.333",
        "33.3% 33.3% 33.3%",
        "0.167 0.167 0.167 0.5",
        "0.063 0.938",
        "0.333 0.333 0.25 0.0833",
        "3.33e-1 " * 3,
    ],
)
def test_rounded_probabilities_are_rescaled_with_warning(read_content, probabilities):
    with pytest.warns(RoundingWarning, match="row 2.*state 'a', action 'go'.*rescaled"):
        assert read_content(make_single_pair_csv(probabilities)).probability.sum() == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize(
    "probabilities",
    [
        "0.999",
        "0.5 0.499",
        "0.7 0.2 0.099",
        "0.950 0.049",
        "0.33 0.33 0.33",
        "0.999999999",
        "1/3 1/3 333/1000",
        "0.5 0.4",
        "0 0",
    ],
)
def test_sum_error_beyond_rounding_is_rejected(read_content, probabilities):
    with pytest.raises(InputError, match=r"row 2: the probabilities of state 'a', action 'go' sum to [\d.]+, not 1"):
        read_content(make_single_pair_csv(probabilities))


def test_rounded_probabilities_without_trailing_zeros_are_rescaled(read_content):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), 1000).round(3)
    lines = [f"a,{action},a,{probability:g},0\n" for action, row in enumerate(probabilities) for probability in row]
    with pytest.warns(RoundingWarning, match="more such sets"):
        assert read_content(HEADER + "".join(lines)).probability == pytest.approx(
            probabilities[probabilities > 0], abs=0.002
        )


def test_single_precision_probabilities_cause_no_warning():
    frame = pd.DataFrame({"state": 0, "action": 0, "next_state": 0, "probability": np.full(3, 1 / 3, "f4"), "cost": 1})
    with warnings.catch_warnings(action="error"):
        assert read_mdp(frame).probability == pytest.approx(1 / 3, abs=1e-15)


INVALID_CSV_BY_MESSAGE = {
    "row 3: probability '-0.25' is negative": CANONICAL_CSV.replace("0.75", "1").replace("0.25", "-0.25"),
    "row 2: probability '75' is more than 1": CANONICAL_CSV.replace("0.75", "75"),
    "row 11: cost is empty": "Title\n\n" + CANONICAL_CSV.replace("\n", "\n\n").replace("-4", ""),
    "row 5: cost '-inf' is not a finite": CANONICAL_CSV.replace("-4", "-inf"),
    "row 5: cost '#DIV/0!' is not a number": CANONICAL_CSV.replace("-4", "#DIV/0!"),
    "row 5: cost '1/0' is not a number": CANONICAL_CSV.replace("-4", "1/0"),
    "row 2: cost '.5' has a character that is not UTF-8": (HEADER + "a,go,a,1,€5").encode("cp1252"),
    "row 5002 has 6 cells": HEADER + "a,go,a,0,0,\n" * 5000 + "a,go,a,1,0,5\n",
    "row 3: state is empty": CANONICAL_CSV.replace("new,run,usé", ",run,usé"),
    "row 4: next_state 'neu' has no actions": CANONICAL_CSV.replace("réparer,new", "réparer,neu"),
    "both a 'reward' and a 'cost' column": CANONICAL_CSV.replace("\n", ",0\n").replace("cost,0", "cost,reward"),
    "2 columns named 'cost'": CANONICAL_CSV.replace("\n", ",0\n").replace("cost,0", "cost,cost"),
    "no 'reward' or 'cost' column.*price": CANONICAL_CSV.replace("cost", "price"),
    "row 2: duration '-1' is negative": CANONICAL_CSV.replace("\n", ",-1\n").replace("cost,-1", "cost,duration"),
    "row 2 has 7 cells but the header has 5": CANONICAL_CSV.replace(".", ","),
    "row 2: cost '1.200' could be 1.2 or 1200": HEADER.replace(",", ";") + "a;go;a;1;1.200",
    "row 2: cost '1,200' could be 1200 or 1.2": HEADER + 'a,go,a,1,"1,200"',
    "quotation mark": HEADER.replace("cost", "cost,note") + 'a,go,a,1,5,"open\na,stay,a,1,0,shut\n',
    "is a header": CANONICAL_CSV.removeprefix(HEADER),
    "no rows": HEADER,
    "empty": "",
    "not a text file": b"PK\x03\x04" + bytes(range(256)),
}


@pytest.mark.parametrize(("message", "content"), INVALID_CSV_BY_MESSAGE.items(), ids=INVALID_CSV_BY_MESSAGE)
def test_read_mdp_error_names_row_and_cause(read_content, message, content):
    with pytest.raises(InputError, match=rf"model\.csv: .*{message}"):
        read_content(content)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "as a workbook"), ("a.parquet", "as Parquet")])
def test_read_mdp_rejects_content_not_matching_suffix(read_content, name, message):
    with pytest.raises(InputError, match=message):
        read_content(CANONICAL_CSV, name)


@pytest.mark.parametrize(
    ("line", "cost"), [("a;go;a;0,5;1.200", 1200), ("a;go;a;0.5;1.200", 1.2), ("a;go;a;0,5;1,200", 1.2)]
)
def test_decimal_mark_is_detected_from_other_cells(read_content, line, cost):
    assert read_content(HEADER.replace(",", ";") + f"{line}\n{line}").reward.tolist() == [-cost, -cost]


def test_rate_column_gives_semi_markov_model(read_content):
    # The total rate in up is 1 + 3, so a visit lasts 1/4 and costs 8/4, plus 10 on failure. Down has total rate 0.
    mdp = read_content(
        "state,action,next_state,rate,cost,cost_rate\nup,a,down,1,10,8\nup,a,up,3,0,8\ndown,a,up,0,99,5\n"
    )
    assert get_rows(mdp) == [
        ["up", "a", "down", 0.25, 12, 0.25],
        ["up", "a", "up", 0.75, 2, 0.25],
        ["down", "a", "down", 1, 5, 1],
    ]


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("rate,cost_rate", ["1,2", "1,3"], "state 'a', action 'go': .* 3 for one transition but not for all"),
        ("rate (1/h),cost ($/day)", ["1,2"], "is per day, but time is in hours"),
        ("rate,cost,duration_h", ["1,0,1"], "both a 'rate' and a 'duration_h'"),
        ("rate,cost", ["-1,0"], "row 2: rate '-1' is negative"),
        ("rate,cost,reward_rate", ["1,0,0"], "both a 'reward_rate' and a 'cost'"),
        ("rate,probability,cost", ["1,1,0"], "both a 'probability' and a 'rate'"),
        ("probability,cost,cost_rate", ["1,0,1"], "accrues per unit of time in addition to 'cost'"),
    ],
)
def test_read_mdp_rejects_ambiguous_continuous_time_table(read_content, columns, cells, message):
    with pytest.raises(InputError, match=message):
        read_content(f"state,action,next_state,{columns}\n" + "".join(f"a,go,a,{row}\n" for row in cells))


def test_read_mdp_does_not_import_pandas_or_scipy(tmp_path):
    (tmp_path / "model.csv").write_text(CANONICAL_CSV, encoding="utf-8")
    script = "import sys, rewardrate; rewardrate.read_mdp(sys.argv[1]); print({'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.csv"], text=True).strip() == "set()"
