import numpy as np
import pandas as pd
import pytest

from rewardrate import InputError, fit, read_log


def test_read_log_preserves_row_order(tmp_path):
    (tmp_path / "log.csv").write_text(
        "Pump log\nState;Action;Next state;Cost;Duration\nb;go;007;1,5;2\n\n007;go;end;3;1/2\n"
    )
    log = read_log(tmp_path / "log.csv")
    assert (log.states, log.actions, log.objective) == (["b", "007", "end"], ["go"], "cost")
    assert np.array_equal([log.state, log.next_state, log.reward, log.duration], [[0, 1], [1, 2], [-1.5, -3], [2, 0.5]])


def test_fit_rejects_model_table():
    with pytest.raises(InputError, match="'probability' column makes this a model"):
        fit(pd.DataFrame([{"state": "a", "action": "x", "next_state": "a", "reward": 1, "probability": 1}]))
