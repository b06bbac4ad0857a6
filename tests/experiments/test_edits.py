"""Stored runs are reused if nothing has changed, and never after an edit."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rewardrate as rr
from rewardrate.experiments import load
from rewardrate.experiments.execution import replay
from rewardrate.experiments.execution.trial_runner import TrialRunner

SCRIPT = """
import collections, dataclasses, enum, functools, importlib, os, pathlib, types
import gymnasium, numpy as np, pandas as pd
import rewardrate as rr
{definitions}

class Shop(rr.Task):
    n_states, n_actions, compiled = 1, 1, False
    count = 0

    def get_price(self):
        {statement}

    def step(self, state, action, rng):
        self.count += 1
        return 0, self.get_price() if self.count == 4 else 0.0

task = Shop()
{postscript}
result = rr.run(task, "differential-q", grid=GRID, steps=4, runs=RUNS, compiled=False, out="results")
"""
ENV_CLASS = """
class Env(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}
    def step(self, action):
        self.count += 1
        return 0, VALUE if self.count == 4 else 0.0, False, False, {}
"""
READ_PRICE = "def read_price(task, *_):\n    task.price = float(np.loadtxt('price.txt'))\n    return 0"
MAKE_ENV = "task = lambda: gymnasium.make('EditedShop-v0')"
REGISTER_ENV = "gymnasium.registry.pop('EditedShop-v0', None); gymnasium.register('EditedShop-v0', {})"
FILES = {
    "plant/__init__.py": "",
    "plant/costs.py": "PRICE = VALUE\ndef get_price(): return VALUE",
    "plant/facade.py": "def get_price():\n    from . import costs\n    return costs.get_price()",
    "plant/envs.py": "import gymnasium" + ENV_CLASS,
    "plant/config.py": "PRICE = 0.0",
    "price.txt": "VALUE",
}
# Definitions, the body of `get_price`, and optionally code after the task's creation. VALUE is what gets edited.
EDITS = {
    "constant": ("", "return VALUE"),
    "global": ("PRICE = VALUE", "return PRICE"),
    "function": ("def price(): return VALUE", "return price()"),
    "default": ("def price(value=VALUE): return value", "return price()"),
    "keyword default": ("def price(*, value=VALUE): return value", "return price()"),
    "function attribute": ("def price(): return price.value\nprice.value = VALUE", "return price()"),
    "closure": ("price = (lambda value: lambda: value)(VALUE)", "return price()"),
    "partial": ("price = functools.partial(max, 0, VALUE)", "return price()"),
    "cached function": ("@functools.cache\ndef price(): return VALUE", "return price()"),
    "dispatch": ("f = functools.singledispatch(lambda x: 0)\nf.register(int, lambda x: VALUE)", "return f(0)"),
    "class attribute": ("", "return self.price", "Shop.price = VALUE"),
    "instance attribute": ("", "return self.price", "task.price = VALUE"),
    "class method": ("class Prices:\n    @classmethod\n    def get(cls): return VALUE", "return Prices.get()"),
    "base class": ("class Base:\n    price = property(lambda _: VALUE)\nclass Sub(Base): pass", "return Sub().price"),
    "slots": ("@dataclasses.dataclass(slots=True)\nclass C:\n    price: float\nc = C(VALUE)", "return c.price"),
    "dataclass default": ("@dataclasses.dataclass\nclass C:\n    price: float = VALUE", "return C().price"),
    "enum": ("class Price(enum.Enum):\n    HIGH = VALUE", "return Price.HIGH.value"),
    "named tuple": ("CONFIG = collections.namedtuple('C', 'price')(VALUE)", "return CONFIG.price"),
    "namespace": ("CONFIG = types.SimpleNamespace(a=types.SimpleNamespace(_b=VALUE))", "return CONFIG.a._b"),
    "set": ("PRICES = {('a', VALUE), ('b', 0), 'c', 'd'}", "return sum(p[1] for p in PRICES if len(p) > 1)"),
    "default factory": ("PRICES = collections.defaultdict(lambda: VALUE)", "return PRICES.default_factory()"),
    "array": ("PRICES = np.zeros(5000)\nPRICES[2500] = VALUE", "return PRICES.sum()"),
    "array mask": ("PRICES = np.ma.array([1, 2], mask=[VALUE != 1, VALUE != 2])", "return PRICES.sum()"),
    "frame labels": ("T = pd.DataFrame({'p': [1, 2]}, index=['x', 'y'][:: 3 - 2 * VALUE])", "return T.p['x']"),
    "distribution": ("from scipy import stats\nD = [stats.norm, stats.laplace][VALUE - 1]()", "return D.var()"),
    "spline": ("from scipy.interpolate import interp1d\nF = interp1d([0, 1], [VALUE] * 2)", "return float(F(0.5))"),
    "submodule": ("import plant.costs", "return plant.costs.get_price()"),
    "module attribute": ("from plant import config\nconfig.PRICE = VALUE", "return config.PRICE"),
    "computed attribute": ("from plant import costs", "return getattr(costs, 'price'.upper())"),
    "import in method": ("", "from plant.costs import get_price; return get_price()"),
    "relative import": ("from plant.facade import get_price", "return get_price()"),
    "import_module": ("", "return importlib.import_module('plant.costs').PRICE"),
    "environment variable": ("", "return float(os.environ['SHOP_PRICE'])"),
    "file in setup": (READ_PRICE, "return self.price", "Shop.setup = read_price"),
    "file in start": (READ_PRICE, "return self.price", "Shop.start = read_price"),
    "environment in lambda": (ENV_CLASS, "pass", "task = lambda: Env()"),
    "registered class": (ENV_CLASS + REGISTER_ENV.format("Env"), "pass", MAKE_ENV),
    "registered path": (REGISTER_ENV.format("'plant.envs:Env'"), "pass", MAKE_ENV),
}  # fmt: skip


def create_script(name, value):
    definitions, statement, *postscript = EDITS[name]
    source = SCRIPT.format(definitions=definitions, statement=statement, postscript="".join(postscript))
    return source.replace("VALUE", str(value))


def write_files(value):
    Path("plant").mkdir(exist_ok=True)
    for path, content in FILES.items():
        Path(path).write_text(content.replace("VALUE", str(value)))


def unload_modules(*packages):
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def use_project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    unload_modules("plant", "prices")
    gymnasium.registry.pop("EditedShop-v0", None)


@pytest.mark.parametrize("name", EDITS)
def test_stored_runs_are_reused_until_edit(name, monkeypatch, executed_runs):
    """Only the last step pays the price, and only the first is replayed, so the replay cannot hide a missed edit."""
    monkeypatch.setattr(replay, "MIN_REPLAY_STEPS", 1)

    def run_script(value, alphas=(0.1,), run_count=1):
        write_files(value)
        unload_modules("plant")
        monkeypatch.setenv("SHOP_PRICE", str(value))
        executed_runs.clear()
        namespace = {"__name__": "__main__"}
        exec(
            f"GRID, RUNS = {{'alpha': {alphas}}}, {run_count}" + "\n" * run_count + create_script(name, value),
            namespace,
        )
        return 4 * namespace["result"][0].metrics["reward"].mean, sorted(executed_runs)

    assert run_script(1) == (1, [(0.1, 0)])
    assert run_script(2) == (2, [(0.1, 0)])
    assert run_script(2, (0.1, 0.2), 2) == (2, [(0.1, 1), (0.2, 0), (0.2, 1)])
    assert run_script(1) == (1, [])


def test_keys_are_equal_in_every_process():
    write_files(1)
    Path("scripts.json").write_text(json.dumps([create_script(name, 1) for name in EDITS]))
    program = "import json\nfor script in json.load(open('scripts.json')): exec(script, {'GRID': None, 'RUNS': 1})"
    manifests = []
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "SHOP_PRICE": "1"}
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)
        manifests.append(json.loads(Path("results/manifest.json").read_text())["trials"].keys())
    assert manifests[0] == manifests[1]
    assert len(manifests[0]) >= len(EDITS) - 1


def run_stored(task, **options):
    return rr.run(task, "differential-q", **{"steps": 10, "runs": 1, "compiled": False, "out": "results"} | options)


class ExternalPriceTask(rr.Task):
    """Pays the size of a file, which no hash covers."""

    n_states, n_actions = 1, 1

    def step(self, state, action, rng):
        return 0, float(os.path.getsize("external"))


def test_replay_mismatch_starts_new_version_for_all_settings(executed_runs):
    for size, alphas in ((1, [0.1]), (2, [0.1, 0.2]), (2, [0.3])):
        Path("external").write_bytes(bytes(size))
        assert run_stored(ExternalPriceTask(), grid={"alpha": alphas})[0].metrics["reward"].mean == size
    versions = [(setting.version, setting.metrics["reward"].mean) for setting in load("results")]
    assert versions == [(1, 1), (2, 2), (2, 2), (2, 2)]
    executed_runs.clear()
    Path("external").write_bytes(bytes(1))
    assert run_stored(ExternalPriceTask(), grid={"alpha": [0.1]}).metrics["reward"].mean == 1
    assert executed_runs == []


def test_replay_covers_only_start_of_one_run(monkeypatch):
    Path("external").touch()
    run_stored(ExternalPriceTask(), steps=3000, runs=2, bins=30)
    final_steps, advance_batch = [], TrialRunner.advance_batch
    monkeypatch.setattr(TrialRunner, "advance_batch", lambda *args: final_steps.append(args[3]) or advance_batch(*args))
    run_stored(ExternalPriceTask(), steps=3000, runs=2, bins=30)
    assert final_steps == [1000]


@pytest.mark.parametrize("path", ["price.txt", Path("price.txt")], ids=["string", "path"])
def test_edit_of_file_first_opened_after_replayed_steps(path, executed_runs):
    """Only the last of 2,000 steps opens the file, and pays 2,000 times its value."""

    class LatePriceTask(ExternalPriceTask):
        def setup(self):
            self.step_count = 0

        def step(self, state, action, rng):
            self.step_count += 1
            return 0, 2000 * float(Path(path).read_text()) if self.step_count == 2000 else 0.0

    for price, expected_run_count in ((1, 1), (1, 1), (2, 2)):
        Path(path).write_text(str(price))
        assert run_stored(LatePriceTask(), steps=2000).metrics["reward"].mean == price
        assert len(executed_runs) == expected_run_count


def test_unhashable_object_prevents_reuse(executed_runs):
    lock = threading.Lock()

    class LockingTask(ExternalPriceTask):
        def step(self, state, action, rng):
            return 0, float(lock.locked())

    for _ in range(2):
        assert "refers to a lock" in run_stored(LockingTask()).notes[-1]
    assert len(executed_runs) == 2


def test_unhashable_object_from_setup_allows_reuse(executed_runs):
    class GeneratorTask(ExternalPriceTask):
        def setup(self):
            self.prices = (float(price) for price in range(100))

        def step(self, state, action, rng):
            return 0, next(self.prices)

    assert [run_stored(GeneratorTask()).metrics["reward"].mean for _ in range(2)] == [4.5, 4.5]
    assert len(executed_runs) == 1


def test_environment_is_reused_after_its_spaces_are_sampled(executed_runs):
    namespace = {"gymnasium": gymnasium, "VALUE": 1.0}
    exec(ENV_CLASS, namespace)
    for _ in range(2):
        run_stored(namespace["Env"])
    assert len(executed_runs) == 1


def test_global_mutated_between_runs_in_one_process():
    prices = np.ones(1)

    class GlobalPriceTask(ExternalPriceTask):
        def step(self, state, action, rng):
            return 0, prices[0]

    first = run_stored(GlobalPriceTask(), runs=2)
    prices[0] = 2
    assert run_stored(GlobalPriceTask(), runs=2).metrics["reward"].mean == 2
    with pytest.raises(rr.InputError, match=r"run 1 .* is not reproducible"):
        first.learner(1)


def test_class_reference_uses_current_helper_from_own_directory(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    source = "import prices, rewardrate as rr\nclass Shop(rr.Task):\n    n_states, n_actions = 1, 1\n"
    for directory, price in (("north", 1), ("north", 2), ("south", 3), ("north", 2)):
        Path(directory).mkdir(exist_ok=True)
        Path(directory, "shop.py").write_text(source + "    def step(self, *_): return 0, prices.PRICE")
        Path(directory, "prices.py").write_text(f"PRICE = {price}")
        assert run_stored(f"{directory}/shop.py:Shop").metrics["reward"].mean == price
    labels = [(setting.task, setting.version) for setting in load("results")]
    assert labels == [("Shop", 1), ("Shop", 2), ("shop.py:Shop", 1)]
