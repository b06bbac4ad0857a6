"""`super()`, string and None attributes, and run-time errors in users' compiled code."""

import inspect
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.jit.objects import JitObject
from rewardrate.jit.proxy import CompiledProxy


class Base(JitObject):
    def __init__(self):
        self.call_count = 0

    @property
    def offset(self):
        return 100

    def get_digit(self):
        return 1

    def append_digits(self, number):
        self.call_count += 1
        return 10 * number + self.get_digit()


class Left(Base):
    def append_digits(self, number):
        return super().append_digits(10 * number + 2)


class Mixin:
    def append_digits(self, number):
        return super(Mixin, self).append_digits(number=10 * number + 3)  # noqa: UP008


class Right(Base):
    def append_digits(self, number):
        return Base.append_digits(self, 10 * number + 4)


class Diamond(Left, Mixin, Right):
    @property
    def offset(self):
        return super().offset + 1

    def get_digit(self):
        return 5

    def append_digits(self, number):
        return super().append_digits(number) * 1000 + self.offset

    def call_missing_method(self):
        return super().missing()


def test_super_follows_the_method_resolution_order_of_the_instance():
    proxy = CompiledProxy(Diamond())
    assert proxy.append_digits(9) == Diamond().append_digits(9) == 92345101
    assert proxy.unpack().call_count == 1
    assert CompiledProxy(Left()).append_digits(9) == 921
    with pytest.raises(rr.InputError, match="no attribute 'missing', since no class after Diamond"):
        proxy.call_missing_method()


def reduce_values(values, mode):
    return values.max() if mode == "max" else values.mean()


class Reducer(rr.Task):
    mode: Literal["max", "mean", "weighted"] = "max"
    limit: float | None = None
    label: str = "first"
    floor: float = None
    n_states, n_actions = 1, 1

    def setup(self):
        self.values, self.label_length, self.previous = np.array([1.0, 5.0]), len(self.label), None
        if self.mode == "weighted":
            self.weight = 0.5

    def compute_value(self):
        value = reduce_values(self.values, self.mode) if self.mode in ("max", "mean") else self.weight
        if self.limit is not None:
            self.limit *= 0.5
        return max(value if self.limit is None else min(value, self.limit), self.floor or 0.0)

    def assign_constant(self):
        self.previous = 1


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, 5),
        ({"mode": "mean"}, 3),
        ({"mode": "weighted"}, 0.5),
        ({"limit": 4}, 2),
        ({"limit": 2}, 1),
        ({"floor": 7}, 7),
    ],
)
def test_string_and_none_parameters_select_branches(parameters, expected):
    assert CompiledProxy(Reducer(**parameters).build()[0]).compute_value() == expected


def test_string_that_only_setup_reads_causes_no_recompilation():
    first, second = (CompiledProxy(Reducer(label=label).build()[0]).layout.identifier for label in ("a", "b"))
    assert first == second


def test_assignment_to_none_attribute_is_rejected():
    with pytest.raises(rr.InputError, match="assigns 'previous', and an attribute that is a string or None"):
        CompiledProxy(Reducer().build()[0]).assign_constant()


def divide(numerator, denominator):
    return numerator / denominator  # fails: call_helper


class Faulty(JitObject):
    def __init__(self):
        self.counts, self.zero = np.zeros(2), 0

    def read_element(self, index):
        self.counts[0] = 0.0
        return self.counts[index]  # fails: read_element

    def divide_integers(self, number):
        return number // self.zero  # fails: divide_integers

    def call_helper(self, number):
        return divide(math.log(number), len(self.counts) - 2)

    def raise_error(self, number):
        if number > 1:
            raise ValueError("too large", number)  # fails: raise_error

    def compute_bonus(self, number):
        return number / self.counts[0] + divide(number, self.counts[1]) + np.log(number) / self.zero


@pytest.mark.parametrize(
    ("method", "error_name"),
    [
        ("read_element", "IndexError"),
        ("divide_integers", "ZeroDivisionError"),
        ("call_helper", "ZeroDivisionError"),
        ("raise_error", "ValueError"),
    ],
)
def test_run_time_error_gives_its_file_and_line(method, error_name):
    lines = inspect.getsource(inspect.getmodule(Faulty)).splitlines()
    line_number = next(number for number, line in enumerate(lines, 1) if line.endswith(f"# fails: {method}"))
    expected = rf"^Faulty\.{method} raised {error_name}: .* \(at {re.escape(__file__)}, line {line_number}, in"
    with ThreadPoolExecutor(1) as executor, pytest.raises(rr.InputError, match=expected):
        executor.submit(getattr(CompiledProxy(Faulty()), method), 2).result()


def test_numpy_operand_divides_by_zero_as_in_plain_python():
    with np.errstate(divide="ignore"):
        assert CompiledProxy(Faulty()).compute_bonus(2) == Faulty().compute_bonus(2) == math.inf
