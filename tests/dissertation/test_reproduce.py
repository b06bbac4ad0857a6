"""The `reproduce` command and its report."""

import dataclasses
import json
import re
from html import unescape

import pytest

from rewardrate.dissertation import Claim, Reproduction, reproduce
from rewardrate.dissertation.figures import chapter5_pendulum, dqn_batches
from rewardrate.dissertation.registry import FIGURE_GROUPS, FIGURE_NAMES
from rewardrate.dissertation.report import summarize_claims, write_report
from rewardrate.dissertation.section_builder import Section
from rewardrate.experiments import load


def test_registry_declares_each_figure_once():
    assert sorted(figure.name for group in FIGURE_GROUPS for figure in group.figures) == sorted(FIGURE_NAMES)


def test_quick_studies_have_fewer_runs_and_nonempty_grids():
    for group in FIGURE_GROUPS:
        for full_study in (study for figure in group.figures for studies in figure.study_lists for study in studies):
            quick_study = group.quick_scale.reduce_study(full_study)
            assert 3 <= quick_study.runs < full_study.runs
            assert quick_study.steps == full_study.steps
            assert all(quick_study.grid.values())


def test_reproduce_writes_full_scale_report_and_reuses_runs(cli, tmp_path):
    status, out, _ = cli("reproduce", "3.5", "--out", tmp_path)
    assert status == 0
    assert "3 of 3 claims of the text hold" in out
    claims = json.loads((tmp_path / "claims.json").read_text())
    html = (tmp_path / "index.html").read_text("utf-8")
    assert [(claim["figure"], claim["holds"]) for claim in claims] == [("3.5", True)] * 4
    assert all(claim[field] in unescape(html) for claim in claims for field in ("claim", "expected", "measured"))
    assert "30 × 80,000" in html
    assert "quick" not in html
    assert {link[:4] for link in re.findall(r'(?:src|href)="([^"]*)"', html)} == {"data", "#3.5"}

    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.parquet")}
    assert cli("reproduce", "3.5", "--out", tmp_path).out == out
    assert modification_times
    assert modification_times == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.parquet")}


def test_report_includes_background_groups(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("rewardrate.dissertation.runner.get_core_count", lambda: 2)
    status, _, err = cli("reproduce", "3.5", "3.4", "--out", tmp_path)
    assert (status, err.splitlines()[0]) == (0, "in the background: exact")
    claims = json.loads((tmp_path / "claims.json").read_text())
    assert [claim["figure"] for claim in claims] == ["3.4"] * 2 + ["3.5"] * 4


def test_quick_report_shows_warning_and_failed_claim(cli, tmp_path):
    status, out, _ = cli("reproduce", "3.2", "lecture", "--quick", "--workers", 2, "--out", tmp_path)
    assert status == 0
    for output in out, (tmp_path / "index.html").read_text("utf-8"):
        assert "This is a quick reproduction" in output
        assert "does not hold" in output
    claims = json.loads((tmp_path / "claims.json").read_text())
    assert [claim["claim"] for claim in claims if not claim["holds"]] == [
        "Differential TD is never worse",
        "Its RMSVE is less sensitive to α",
    ]
    assert not any(claim["decided"] for claim in claims if claim["source"] == "author's results")


def test_report_escapes_html_in_every_text_field(tmp_path):
    text = '"><script>'
    claim = Claim(text, text, "text", text, text, text, 0.0, 0.0, text, True, True, text, 64, text, text)
    section = Section(text, text, text, [(text, text, text)], [text], [text], [[text], [text]], [claim], b"png")
    html = write_report(tmp_path, [section], quick=False, elapsed_seconds=0).read_text("utf-8")
    assert "<script" not in html
    assert "&lt;script&gt;" in html


def test_reduced_grid_leaves_claims_undecided(tmp_path):
    assert not any(claim.decided for claim in reproduce("4.2", tmp_path, quick=True).claims)


def test_reproduce_normalizes_names_and_exact_claims_hold(tmp_path):
    reproduction = reproduce(["Lecture", "Table 4.1", "Fig. 3.4", 5.1, 2], tmp_path, quick=True, workers=1)
    figures = list(dict.fromkeys(claim.figure for claim in reproduction.claims))
    assert figures == ["2.1", "3.4", "table-4.1", "5.1", "lecture"]
    assert all(claim.holds for claim in reproduction.claims)


def create_claim(figure, holds, source="text", **fields):
    return dataclasses.replace(Claim(figure, "claim", source, "", "", "", 0.0, 0.0, "", holds, True, ""), **fields)


def test_summary_counts_an_identity_once_and_each_source_and_batch_separately():
    claims = [
        create_claim("5.6", True, counted_as="identity"),
        create_claim("5.11", True, counted_as="identity", batch=64),
        create_claim("5.11", False, counted_as="identity", batch=1024),
        create_claim("5.10", False, batch=64),
        create_claim("5.10", True, batch=1024),
        create_claim("5.13", False, batch=64),
        create_claim("5.13", True, batch=1024),
        create_claim("5.4", True, "recomputed"),
    ]
    stated, large = summarize_claims(claims, quick=False)
    assert stated == "1 of 3 claims of the text hold. 1 of 1 comparisons with this project's earlier prototype agree."
    assert large.endswith("With a batch of 1,024 in 5.11, 5.10, 5.13, 2 of 3 claims of the text hold.")


def test_output_prints_every_note(tmp_path):
    claims = [create_claim("3.2", False, note="first note"), create_claim("4.2", True, note="second note")]
    output = repr(Reproduction(claims, tmp_path, quick=False))
    assert "first note" in output
    assert "second note" in output


@pytest.fixture
def shorten_dqn_runs(monkeypatch):
    """Keep 100 bins and over 64 steps, so that the batches differ."""
    for name, value in {"steps": 200, "window": 2, "runs": 2, "alphas": [1 / 512, 1 / 16]}.items():
        monkeypatch.setattr(chapter5_pendulum.PENDULUM, name, value)


@pytest.mark.usefixtures("shorten_dqn_runs")
@pytest.mark.parametrize(
    ("arguments", "batches"),
    [
        (["5.10"], [64, dqn_batches.LARGE_BATCH]),
        (["5.11", "--full-buffer"], [64, 10_000]),
        (["B.4", "--full-buffer"], [64, 10_000]),
    ],
)
def test_dqn_claims_are_judged_with_each_batch(cli, tmp_path, arguments, batches):
    status, out, _ = cli("reproduce", *arguments, "--out", tmp_path)
    assert status == 0
    assert f"With a batch of {batches[1]:,} in {arguments[0]}" in out
    claims = json.loads((tmp_path / "claims.json").read_text())
    stated, large = ([claim["claim"] for claim in claims if claim["batch"] == batch] for batch in batches)
    assert stated == large
    assert len(stated) + len(large) == len(claims)
    assert {setting.params["batch"] for setting in load(tmp_path / "runs" / "pendulum")} == set(batches)


def test_full_buffer_is_rejected_without_a_dqn_figure(cli, tmp_path):
    status, _, err = cli("reproduce", "5.4", "--full-buffer", "--out", tmp_path / "report")
    assert status == 2
    assert "full_buffer applies only to figures 5.10, 5.11, 5.13, B.3, B.4" in err
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("name", ["5.14", "table", "", "5.(", "6"])
def test_reproduce_rejects_unknown_figure_before_writing(cli, tmp_path, name):
    status, _, err = cli("reproduce", "3.5", name, "--out", tmp_path / "report")
    assert status == 2
    assert f"unknown figure '{name}'; " in err
    assert not (tmp_path / "report").exists()
