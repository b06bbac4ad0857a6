"""Finds code whose result in plain Python can differ from its compiled result.

NumPy adds two Booleans as `or` and refuses to subtract them, and it keeps narrow types such as uint8 narrow. Compiled
code computes in 64 bits, so there `(state[0] > 0) + (state[1] > 0)` can be 2.
"""

import dis
from types import CodeType

import numpy as np

from rewardrate.common.code_references import find_references
from rewardrate.engine.task import Task
from rewardrate.enumeration.attribute_flow import get_source_start
from rewardrate.enumeration.snapshot import Snapshot

_ADDITIVE_OPERATORS, _LOGICAL_OPERATORS = {"+", "-", "+=", "-="}, {"&", "|", "^", "*"}
_BOOLEAN_FUNCTIONS = {"bernoulli", "any", "all", "bool"}
_IGNORED_OPERATIONS = {"EXTENDED_ARG", "PRECALL", "PUSH_NULL", "RESUME", "NOP"}


def may_differ_when_interpreted(task: Task) -> bool:
    """Return whether the steps of `task` may add or subtract Booleans, or use an array of another type than 64-bit."""
    code_objects = Snapshot(task).code_objects
    used_names = {name for code in code_objects for name in find_references(code).names}
    arrays = [value for name in used_names if isinstance(value := vars(task).get(name), np.ndarray)]
    if any(array.dtype not in (np.int64, np.float64) for array in arrays):
        return True
    boolean_names, known_count = set(_BOOLEAN_FUNCTIONS), 0
    while known_count < len(boolean_names):
        known_count = len(boolean_names)
        if any(_adds_booleans(code, boolean_names) for code in code_objects):
            return True
    return False


def _adds_booleans(code: CodeType, boolean_names: set[str]) -> bool:
    """Also extend `boolean_names` by the variables that may hold a Boolean, and the functions that may return one."""
    instructions = [entry for entry in dis.get_instructions(code) if entry.opname not in _IGNORED_OPERATIONS]
    starts, is_boolean = list(map(get_source_start, instructions)), [False]  # the entry of index i is at i + 1
    for index, instruction in enumerate(instructions):
        operation, value, has_boolean_operand = instruction.opname, instruction.argval, is_boolean[index]
        result = operation == "COMPARE_OP" or (operation.startswith("LOAD_") and str(value) in boolean_names)
        if operation == "BINARY_OP" and has_boolean_operand:
            # The left operand ends with the last instruction that starts before the right operand does.
            left_index = max((i for i in range(index - 1) if starts[i] < starts[index - 1]), default=0)
            if is_boolean[left_index + 1] and instruction.argrepr in _ADDITIVE_OPERATORS:
                return True
            result = is_boolean[left_index + 1] and instruction.argrepr in _LOGICAL_OPERATORS
        elif operation == "UNARY_NEGATIVE" and has_boolean_operand:
            return True
        elif operation == "CALL":  # the function's name starts where the call does
            result = any(is_boolean[i + 1] for i in range(index) if starts[i] == starts[index])
        elif operation == "UNARY_NOT":
            result = True
        elif operation.startswith("STORE_") and has_boolean_operand:
            boolean_names.add(str(value))
            result = True  # as in `a, b = x > 0, y > 0`, where the next store takes the value below
        elif operation == "SWAP":
            result = has_boolean_operand
        elif operation == "RETURN_VALUE" and has_boolean_operand:
            boolean_names.add(code.co_name)
        elif isinstance(value, CodeType) and _adds_booleans(value, boolean_names):
            return True
        is_boolean.append(result)
    return False
