"""Helpers for the places where a framework has no hook."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Value = TypeVar("Value")


def wrap_method(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces the method `name` of `owner`. `wrapper` gets the original, and then its arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def call_wrapper(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, call_wrapper)


def copy_fields(original: Value) -> Value:
    """Returns a shallow copy. `copy.copy` is slower, and a class may make it validate each field."""
    duplicate = object.__new__(type(original))
    duplicate.__dict__ = vars(original).copy()
    return duplicate


@contextmanager
def set_variable(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """A generator must not be suspended in this block, or its consumer would see `value`."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
