import inspect

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents.registry import get_agent_name

CATALOG = rr.agents.catalogue()


def test_catalogue_derives_names_from_exported_classes():
    assert {cls.__name__ for cls in CATALOG.values()} == {name for name in dir(rr.agents) if name[0].isupper()}
    assert list(CATALOG)[:4] == ["auto", "differential-q", "rvi-q", "q-learning"]
    assert {"dqn", "td", "average-cost-td", "differential-td-planning", "differential-dyna-q"} <= CATALOG.keys()


@pytest.mark.parametrize("name", CATALOG)
def test_get_agent_name_inverts_load(name):
    assert get_agent_name(rr.agents.load(name)) == name


@pytest.mark.parametrize("name", CATALOG)
def test_docstrings_mention_every_parameter(name):
    text = " ".join(inspect.getdoc(cls) for cls in CATALOG[name].__mro__ if "rewardrate.agents" in cls.__module__)
    assert [parameter for parameter in CATALOG[name].parameters if f"`{parameter}`" not in text] == []


def test_resolve_references_replaces_files_and_mappings_by_data(tmp_path):
    spaces, path = rr.Spaces(2, 2), tmp_path / "options.csv"
    policy, probabilities = {0: 1, 1: {0: 0.25, 1: 0.75}}, [[0, 1], [0.25, 0.75]]
    assert np.array_equal(rr.QLearning(behavior=policy).resolve_references(spaces).behavior, probabilities)
    predictor = rr.TD(target=policy, behavior=(0.5, 0.5)).resolve_references(spaces)
    assert (predictor.target.tolist(), predictor.behavior) == (probabilities, (0.5, 0.5))
    path.write_text("option,state,action\nadvance,0,1\n")
    options = rr.agents.load("inter-option-q", options=path).resolve_references(spaces).options
    assert [option.name for option in options] == ["advance"]
