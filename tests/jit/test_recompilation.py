"""Machine code is recompiled after any edit to what it inlines, and otherwise reused."""

import pytest

from rewardrate.jit.packing import PackedTemplate
from rewardrate.jit.proxy import CompiledProxy

NOTEBOOK_CELL = """
import collections, enum, threading, types
import numba, numpy as np
from rewardrate.jit.objects import JitObject

class Shop(JitObject):
    def get_price(self):
        return {expression}
"""
# An expression, its definitions, and the edit, if that is not the same definitions with another VALUE.
EDITS = {
    "global": ("PRICE", "PRICE = VALUE"),
    "global tuple": ("PRICES[1]", "PRICES = (0, VALUE)"),
    "named tuple": ("CONFIG.price", "CONFIG = collections.namedtuple('Config', 'price')(VALUE)"),
    "enum": ("Price.HIGH.value", "class Price(enum.Enum):\n    HIGH = VALUE"),
    "array element": ("PRICES[1500]", "PRICES = np.ones(3000)", "PRICES[1500] = 2"),
    "array in tuple": ("PRICES[0][0]", "PRICES = (np.ones(1),)", "PRICES[0][0] = 2"),
    "function": ("price()", "def price(): return VALUE"),
    "function's global": ("price()", "def price(): return PRICE\nPRICE = 1", "PRICE = 2"),
    "default": ("price()", "def price(value=1): return value", "price.__defaults__ = (2,)"),
    "closure": ("price()", "price = (lambda x: lambda: x)(1)", "price.__closure__[0].cell_contents = 2"),
    "jitted function": ("price()", "@numba.njit\ndef price(): return VALUE"),
    "jitted function's global": ("price()", "price, PRICE = numba.njit(lambda: PRICE), 1", "PRICE = 2"),
    "class attribute": ("self.price", "Shop.price = VALUE"),
    "method": ("self.price()", "Shop.price = lambda self: VALUE"),
    "static method": ("self.price()", "Shop.price = staticmethod(lambda: VALUE)"),
    "property": ("self.price", "Shop.price = property(lambda self: VALUE)"),
    "module attribute": ("config.PRICE", "config = types.ModuleType('config')\nconfig.PRICE = 1", "config.PRICE = 2"),
    "module function": ("m.f()", "m = types.ModuleType('m')\nexec('X = 1\\nf = lambda: X', vars(m))", "m.X = 2"),
    "submodule": ("m.n.X", "m = types.ModuleType('m')\nm.n = types.ModuleType('m.n')\nm.n.X = 1", "m.n.X = 2"),
    "submodule function": (
        "m.n.f()",
        "m = types.ModuleType('m')\nm.n = types.ModuleType('m.n')\nm.n.f = lambda: 1",
        "m.n.f = lambda: 2",
    ),
    "beside unhashable": ("PRICE", "Shop.lock, PRICE = threading.Lock(), 1", "PRICE = 2"),
}


@pytest.mark.parametrize("name", EDITS)
def test_edit_is_recompiled(name):
    expression, definitions, *edit = EDITS[name]
    notebook = {"__name__": "__main__"}
    exec(NOTEBOOK_CELL.format(expression=expression) + definitions.replace("VALUE", "1"), notebook)
    first = CompiledProxy(notebook["Shop"]())
    assert first.get_price() == 1
    assert PackedTemplate(notebook["Shop"]()).layout.identifier == first.layout.identifier
    exec("".join(edit) or definitions.replace("VALUE", "2"), notebook)
    assert CompiledProxy(notebook["Shop"]()).get_price() == 2


def test_global_that_only_python_can_read_is_not_recompiled():
    notebook = {"__name__": "__main__"}
    exec(NOTEBOOK_CELL.format(expression=1) + "LOG = []\nShop.setup = lambda self: LOG.append(1)", notebook)
    identifier = PackedTemplate(notebook["Shop"]()).layout.identifier
    notebook["Shop"]().setup()
    assert PackedTemplate(notebook["Shop"]()).layout.identifier == identifier
