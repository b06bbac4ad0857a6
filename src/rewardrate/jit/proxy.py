"""Proxies through which Python calls an object's compiled methods one at a time."""

import functools
from collections.abc import Callable
from typing import Any

from rewardrate.common.memory import check_memory_capacity
from rewardrate.jit.kernels import IS_JIT_DISABLED, compile_for
from rewardrate.jit.objects import JitObject
from rewardrate.jit.packing import PackedBatch, PackedTemplate


class CompiledProxy(PackedBatch[Any]):
    """A packed copy of an object. Each method is compiled for the argument types of its first call."""

    def __init__(self, target: JitObject) -> None:
        template = PackedTemplate(target)
        check_memory_capacity(template.size, "the agent or task")  # its arrays were only checked one by one
        super().__init__(template, 1)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self.layout.cls, name)

        def compile_and_call(*arguments: object) -> Any:
            compiled = vars(self)[name] = functools.partial(compile_for(method, self, *arguments), self.address)
            return compiled(*arguments)

        return compile_and_call

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed memory contains absolute addresses, so a copy must be packed again."""
        return CompiledProxy, (self.unpack(),)


def create_proxy(target: JitObject, compiled: bool) -> Any:
    """Return a `CompiledProxy` of a copy of `target` if `compiled`, and otherwise `target` itself."""
    return CompiledProxy(target) if compiled and not IS_JIT_DISABLED else target


def unwrap_proxy(proxy: Any) -> Any:
    """Return the result of `create_proxy` as a Python object in its current state."""
    return proxy.unpack() if isinstance(proxy, CompiledProxy) else proxy
