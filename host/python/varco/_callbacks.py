"""Runs Python functions as policies and as fact sources."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ._library import logger
from ._offsets import convert_spans
from .errors import PolicyError
from .event import Caller, Event, Layer, Tool
from .verdict import Verdict

PolicyFunction = Callable[[Event], Verdict | Awaitable[Verdict]]
FactFunction = Callable[[Event], Any]


@dataclass(frozen=True)
class Policy:
    """A trusted function in the chain, at the position of `use = "<name>"` or else last.

    It has no sandbox and no timeout. An exception is a failure, to which `on_error` applies.
    """

    name: str
    layers: Sequence[Layer | Literal["tool"]]
    check: PolicyFunction


def policy(
    *, layers: Sequence[Layer | Literal["tool"]], name: str | None = None
) -> Callable[[PolicyFunction], Policy]:
    """Turns a function into a `Policy`. `name` defaults to the function's name."""
    return lambda check: Policy(name or check.__name__, layers, check)


class _Completion(Protocol):
    def resolve(self, value: Any) -> None: ...
    def reject(self, detail: str) -> None: ...


class Callback:
    """Calls a function for the extension module, in the `contextvars` context of the check.

    | Function           | In an asyncio check | In a sync check          |
    | ------------------ | ------------------- | ------------------------ |
    | `async def`        | A task of its loop  | A thread, in a new loop  |
    | A `def` policy     | Inline              | Inline                   |
    | A `def` fact       | A thread            | A thread                 |

    A fact source needs a thread so that its timeout can end the check.
    """

    def __init__(self, name: str, function: Callable[[Event], Any], *, is_policy: bool) -> None:
        if not callable(function):
            raise TypeError(f"`{name}` is not callable; for a constant fact, use `set_fact`")
        self._name = name
        self._function = function
        self._is_policy = is_policy
        self._is_async = inspect.iscoroutinefunction(function)

    def __call__(
        self, fields: dict[str, Any], completion: _Completion, is_asyncio: bool
    ) -> Callable[[], object] | None:
        """Starts the call. Returns a function that cancels it, if it runs as a task."""
        event = _parse_event(fields)
        loop = asyncio.get_running_loop() if is_asyncio else None
        if not (self._is_policy or self._is_async):
            _start_thread(self._call_in_thread, event, completion, loop)
            return None
        awaitable = self._call_function(event, completion)
        if awaitable is None:
            return None
        coroutine = self._await_result(awaitable, event, completion)
        if loop is None:
            _start_thread(asyncio.run, coroutine)
            return None
        task = loop.create_task(coroutine)
        # The task may be cancelled before it starts, and then `_await_result` never runs.
        task.add_done_callback(lambda _: _discard_awaitable(awaitable, completion))
        return lambda: task.done() or loop.is_closed() or loop.call_soon_threadsafe(task.cancel)

    def _call_in_thread(
        self, event: Event, completion: _Completion, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        awaitable = self._call_function(event, completion)
        if awaitable is None:
            return
        coroutine = self._await_result(awaitable, event, completion)
        if loop is None:
            asyncio.run(coroutine)
        else:
            asyncio.run_coroutine_threadsafe(coroutine, loop)

    def _call_function(self, event: Event, completion: _Completion) -> Awaitable[Any] | None:
        """Completes the call, unless the function returns an awaitable."""
        try:
            result = self._function(event)
            if inspect.isawaitable(result):
                return result
            self._resolve_call(result, event, completion)
        except Exception as error:  # noqa: BLE001 - every failure must block the event
            self._reject_call(error, completion)
        return None

    async def _await_result(
        self, awaitable: Awaitable[Any], event: Event, completion: _Completion
    ) -> None:
        try:
            self._resolve_call(await awaitable, event, completion)
        except Exception as error:  # noqa: BLE001 - every failure must block the event
            self._reject_call(error, completion)

    def _resolve_call(self, result: Any, event: Event, completion: _Completion) -> None:
        value = _serialize_verdict(result, event) if self._is_policy else result
        try:
            completion.resolve(value)
        except (TypeError, ValueError) as error:
            completion.reject(f"the function's result is invalid: {error}")

    def _reject_call(self, error: Exception, completion: _Completion) -> None:
        # The message and the traceback may quote the event, so the audit gets only the type.
        logger.debug("`%s` raised an exception", self._name, exc_info=error)
        is_quotable = isinstance(error, PolicyError)
        completion.reject(
            str(error) if is_quotable else f"the function raised {type(error).__name__}"
        )


def _start_thread(function: Callable[..., object], *arguments: Any) -> None:
    """The thread is a daemon, so that a function that hangs does not delay the process's exit."""
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(function, *arguments), daemon=True).start()


def _discard_awaitable(awaitable: Awaitable[Any], completion: _Completion) -> None:
    completion.reject("the function was cancelled")
    if inspect.iscoroutine(awaitable):
        awaitable.close()


def _parse_event(fields: dict[str, Any]) -> Event:
    tool = fields["tool"] and Tool(**fields["tool"])
    return Event(**{**fields, "caller": Caller(**fields["caller"]), "tool": tool})


def _serialize_verdict(verdict: object, event: Event) -> dict[str, Any]:
    """Returns the fields of `verdict`, with its offsets in UTF-8 bytes."""
    if not isinstance(verdict, Verdict):
        raise PolicyError(f"the function returned {type(verdict).__name__}, not `varco.Verdict`")
    if not (verdict.findings or verdict.edits):
        return vars(verdict)
    spans = [finding.span for finding in verdict.findings if finding.span is not None]
    spans += [span for span, _ in verdict.edits]
    byte_spans = convert_spans(spans, event.texts, to_bytes=True)
    return vars(verdict) | {
        "findings": [
            finding._replace(span=finding.span and byte_spans[finding.span])
            for finding in verdict.findings
        ],
        "edits": [(byte_spans[span], replacement) for span, replacement in verdict.edits],
    }
