from html.parser import HTMLParser
from types import SimpleNamespace

import pandas as pd
import pytest

import rewardrate as rr
from rewardrate.report import write_report
from rewardrate.report.number_formats import format_amount

LABEL = '<script>alert("x")</script>&amp;$^$'
COLUMNS = ["state", "action", "next_state", "probability", "cost"]
# With "fix", a third of the steps are repairs that cost 6: 2 per step. With the other action, every step costs 5.
ROWS = [
    ("up", "run", "up", 0.5, 0),
    ("up", "run", LABEL, 0.5, 0),
    (LABEL, "fix", "up", 1, 6),
    (LABEL, "<b>", LABEL, 1, 5),
]
MODEL = rr.read_mdp(pd.DataFrame(ROWS, columns=COLUMNS).assign(**{"<i>repairs": [0, 0, 1, 0], "<u>note": "text"}))
TODAY = {"up": "run", LABEL: "<b>"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.parts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        self.parts.append(" | " if tag == "td" else "")

    def handle_data(self, data):
        self.parts.append(data)


@pytest.fixture
def render(tmp_path):
    def render_page(result, **arguments):
        write_report(result, tmp_path / "report.html", **arguments)
        return Page(tmp_path / "report.html")

    return render_page


def test_page_gives_the_saving_and_the_changes(render):
    text = render(rr.solve(MODEL), baseline=TODAY).text
    assert "The optimal policy saves 3 per step (60%) over the current policy." in text
    assert f"| {LABEL} | <b> | fix | 100%" in text
    assert "| <i>repairs | 0 | 0.3333" in text
    assert "performs as well as" in render(rr.solve(MODEL), baseline=rr.solve(MODEL).to_frame()).text


def test_labels_stay_text_and_nothing_is_loaded(render):
    page = render(rr.solve(MODEL), baseline=TODAY, title=LABEL, baseline_name="<a href=x>")
    assert page.tags.isdisjoint({"script", "i", "u", "a", "link"})
    assert [link[:15] for link in page.links] == ["data:image/png;"]
    assert "were not read: <u>note" in page.text


def test_constraint_that_the_baseline_violates(render):
    # Each repair replaces three steps at 5 with a total of 6, so 0.1 repairs per step cost 5 − 0.9.
    solution = rr.solve(MODEL, constraints={"<i>repairs": 0.1})
    text = render(solution, baseline=rr.solve(MODEL)).text
    assert "costs 2.1 more per step (105%) than the current policy. The current policy does not meet" in text
    assert "would save 9 per unit of <i>repairs" in text
    assert f"| {LABEL} | fix (12.5%) or <b> (87.5%)" in text.partition("choose at random in this state:")[2]


def test_simulated_estimates_show_their_uncertainty(render):
    def create_estimate(rate):
        fields = {"objective": "reward", "timed": True, "policy": {"up": "run"}}
        return SimpleNamespace(rate=rate, interval=(rate - 1, rate + 1), **fields)

    text = render(create_estimate(11.5), baseline=create_estimate(10)).text
    assert "gains an estimated 1.5 per unit of time (15%)" in text
    assert "may be due to chance" in text
    assert "may be due to chance" not in render(create_estimate(13), baseline=create_estimate(10)).text
    with pytest.raises(rr.InputError, match="baseline must be one too"):
        render(create_estimate(1), baseline=TODAY)
    with pytest.raises(rr.InputError, match="is a reward per unit of time, but the result's is a cost per step"):
        render(rr.solve(MODEL), baseline=create_estimate(1))


def test_page_against_a_parameter(render):
    results = {limit: rr.solve(MODEL, constraints={"<i>repairs": limit}) for limit in (0.1, 0.2)}
    text = render(results, parameter="limit", baseline=dict.fromkeys(results, TODAY)).text
    assert "| 0.1 | 4.1 | 5 | 0.9 | 0.1 | 0.2 | 3.2 | 5 | 1.8 | 0.2" in text


def test_amounts_keep_their_integer_digits():
    numbers = 1234567.8, 100.0, 0.012345, -2.5, 3e-9, -0.0
    assert list(map(format_amount, numbers)) == ["1,234,568", "100", "0.01235", "-2.5", "3e-09", "0"]
