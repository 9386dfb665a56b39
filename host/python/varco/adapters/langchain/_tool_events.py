"""Delays a tool's last callback until its result is checked.

A tool reports its result to callbacks, and so to tracers and event streams, before a middleware gets
it. LangChain has no hook in between, so this wraps the methods that send those events.
"""

import asyncio
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.callbacks import AsyncCallbackManagerForToolRun, CallbackManagerForToolRun

from .._interception import set_variable, wrap_method


class _Event(NamedTuple):
    manager: Any
    method_name: str
    payload: Any
    """The tool's output or its error."""
    options: dict[str, Any]


class DelayedEvents:
    """The events of one tool call. They include those of the tools that it invokes itself."""

    def __init__(self, *, is_blocking: bool) -> None:
        self._is_blocking = is_blocking
        self._events: list[_Event] | None = []

    def add_event(self, event: _Event) -> bool:
        """Returns `False` if `event` must be sent at once."""
        if self._events is None or (self._is_blocking and _is_async(event)):
            return False
        self._events.append(event)
        return True

    async def send_events(self, replacement: object = None) -> None:
        """`replacement` is the checked result or error, if a policy changed it."""
        events = self._events or []
        self._events = None
        for event in events:
            if replacement is not None:
                name = "on_tool_error" if isinstance(replacement, BaseException) else "on_tool_end"
                options = event.options if name == event.method_name else {}
                event = _Event(event.manager, name, replacement, options)
            send = getattr(event.manager, event.method_name)
            with set_variable(delayed_events, None):
                if _is_async(event):
                    await send(event.payload, **event.options)
                elif self._is_blocking:
                    send(event.payload, **event.options)
                else:
                    # As for the tool itself, so that a handler cannot block the loop.
                    await asyncio.to_thread(send, event.payload, **event.options)


delayed_events: ContextVar[DelayedEvents | None] = ContextVar("varco_tool_events", default=None)


def install_tool_event_hooks() -> None:
    for name in ("on_tool_end", "on_tool_error"):
        wrap_method(CallbackManagerForToolRun, name, _send_event)
        wrap_method(AsyncCallbackManagerForToolRun, name, _send_event_async)


def _is_async(event: _Event) -> bool:
    return isinstance(event.manager, AsyncCallbackManagerForToolRun)


def _delay_event(send: Any, manager: Any, arguments: tuple[Any, ...], options: Any) -> bool:
    events = delayed_events.get()
    if events is None or len(arguments) != 1:
        return False
    return events.add_event(_Event(manager, send.__name__, arguments[0], options))


def _send_event(send: Any, manager: Any, /, *arguments: Any, **options: Any) -> None:
    if not _delay_event(send, manager, arguments, options):
        send(manager, *arguments, **options)


async def _send_event_async(send: Any, manager: Any, /, *arguments: Any, **options: Any) -> None:
    if not _delay_event(send, manager, arguments, options):
        await send(manager, *arguments, **options)
