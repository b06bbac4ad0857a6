"""`metric_names` and `record_metric`, interpreted and compiled."""

import pytest

import rewardrate as rr
from rewardrate.errors import InputError
from rewardrate.jit.proxy import create_proxy, unwrap_proxy


class Counter(rr.Task):
    names: object = ("first", "second")
    n_states, n_actions = 1, 1

    def setup(self):
        self.metric_names = self.names

    def record_literals(self):
        self.record_metric("second", 2)
        self.record_metric("first", True)
        self.record_metric(name="second", value=0.5)

    def record_computed(self, index):
        self.record_metric("first" if index == 0 else "third", 1.0)


@pytest.mark.parametrize("compiled", [False, True])
def test_values_accumulate_at_the_index_of_their_name(compiled):
    for names, expected in [(("first", "second"), [1, 2.5]), (["second", "first"], [2.5, 1])]:
        proxy = create_proxy(Counter(names=names).build()[0], compiled)
        proxy.record_literals()
        assert unwrap_proxy(proxy).metric_values.tolist() == expected


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("names", [(), ("first",)])
def test_undeclared_name_is_rejected(compiled, names):
    with pytest.raises(InputError, match=r"'second' is not in Counter\.metric_names"):
        create_proxy(Counter(names=names).build()[0], compiled).record_literals()


def test_computed_name_is_resolved_at_run_time():
    proxy = create_proxy(Counter(names=("third", "first")).build()[0], True)
    for index in (0, 1, 1):
        proxy.record_computed(index)
    assert unwrap_proxy(proxy).metric_values.tolist() == [2, 1]


@pytest.mark.parametrize("names", ["first", ("first", 1), ("",), ("first", "first")])
def test_invalid_metric_names_are_rejected(names):
    with pytest.raises(InputError, match=r"Counter\.metric_names"):
        Counter(names=names).build()
