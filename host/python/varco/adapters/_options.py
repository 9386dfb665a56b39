"""The keyword arguments of the adapters."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypedDict, TypeVar, cast

from ..event import Caller

Context = TypeVar("Context")


class AdapterOptions(TypedDict, total=False):
    """The keyword arguments that every adapter accepts."""

    approver: str | None
    """The operator recorded for a decision made through the framework; `"application"` by default.
    With `None`, only a decision made in Varco counts."""
    allow_unread: bool
    """Forwards images, audio and files, which no policy reads. By default they are refused."""


class AgentOptions(AdapterOptions, Generic[Context], total=False):
    """The keyword arguments of an adapter that belongs to an agent, and so to many runs.

    A function is called at the start of each run, with the framework's context.
    """

    caller: Caller | Callable[[Context], Caller] | None
    facts: Mapping[str, Any] | Callable[[Context], Mapping[str, Any]] | None


_DEFAULT_OPTIONS: AdapterOptions = {"approver": "application", "allow_unread": False}


def resolve_options(options: Mapping[str, Any]) -> AdapterOptions:
    """Adds the defaults to `options`. Raises `TypeError` for an unknown name."""
    if unknown_names := options.keys() - _DEFAULT_OPTIONS.keys():
        raise TypeError(f"unexpected keyword arguments: {', '.join(sorted(unknown_names))}")
    return cast(AdapterOptions, {**_DEFAULT_OPTIONS, **options})
