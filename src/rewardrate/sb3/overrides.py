"""Temporary replacement of an attribute, which changes Stable-Baselines3's loops without copying them."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def override_attribute(instance: object, name: str, replacement: object) -> Iterator[None]:
    """Temporarily replace an attribute or method of `instance`. Unlike subclassing, this works for any buffer class."""
    attributes = vars(instance)
    original = {name: attributes[name]} if name in attributes else {}
    attributes[name] = replacement
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(original)
