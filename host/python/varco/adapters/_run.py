"""One guarded run of an agent, in terms that are the same for every framework."""

import copy
import dataclasses
import operator
from collections.abc import Awaitable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .._asyncio import run_operation
from ..decision import Decision, Stopped
from ..errors import UnsupportedError
from ..event import Caller
from ..guard import Guard
from ..interaction import is_cancellation, reply_ids
from ._budget import ModelCall
from ._options import AdapterOptions, AgentOptions, resolve_options
from ._parts import Part, Rewrite, Value, apply_edits, list_parts

if TYPE_CHECKING:
    from .._native import Operation

_PROMPT_ROLES = ("system", "user", "relayed")
_get_caller_fields = operator.attrgetter(*(field.name for field in dataclasses.fields(Caller)))


class ToolCall(NamedTuple):
    call_id: str
    tool: str
    arguments: dict[str, Any]
    is_approved: bool = False
    is_delegation: bool = False
    can_pause: bool = True


class Hold(NamedTuple):
    decision: Decision[Any]
    pause_count: int
    is_pending: bool


def create_provider_state_error(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"with `{name}`, the provider holds content that the policies cannot check; keep the "
        "history and the instructions in the application"
    )


def run_blocking(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Returns the result of a `coroutine` that awaits only a blocking `AgentRun`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: Value = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a blocking run awaited an event loop")


async def _wait_blocking(operation: "Operation[Value]") -> Value:
    return operation.wait()


class AgentRun:
    """With `is_blocking`, the methods block the thread, and `run_blocking` can run them."""

    def __init__(
        self,
        guard: Guard,
        caller: Caller | None,
        facts: Mapping[str, Any] | None,
        options: AdapterOptions,
        *,
        is_blocking: bool = False,
    ) -> None:
        caller_fields = _get_caller_fields(caller or Caller())
        native_options = {**options, "facts": dict(facts or {})}
        self._native = guard._handle.get_native().begin_run(caller_fields, native_options)
        # An unreferenced guard would close.
        self._guard = guard
        self._wait = _wait_blocking if is_blocking else run_operation
        self._model_calls: list[ModelCall] = []
        self.is_blocking = is_blocking
        self.allows_unread = options["allow_unread"]

    def create_blocking_view(self) -> Self:
        """Returns this run for a sync function, which the framework may call in an async run."""
        view = copy.copy(self)
        view._wait = _wait_blocking
        view.is_blocking = True
        return view

    def start_turn(self, parts: Sequence[Part]) -> Awaitable[list[str | None]]:
        """Checks the perimeter, the history, and the last part if it is a new user message.

        Returns the edited text of each user message, for the framework to store. Raises `Stopped`.
        """
        return self._wait(self._native.start_turn(parts))

    async def check_input(self, rewrite: Rewrite[Value], history: Value, messages: Value) -> Value:
        """Like `start_turn`. Returns the new `messages` as the framework may store them."""
        history_parts = list_parts(rewrite, history) if history else []
        edits = await self.start_turn(history_parts + list_parts(rewrite, messages))
        return apply_edits(rewrite, messages, edits[len(history_parts) :])

    async def review_request(
        self, rewrite: Rewrite[Value], request: Value, *, is_auxiliary: bool = False
    ) -> Value:
        """Returns `request` as the model may read it.

        With `is_auxiliary`, the application wrote its prompts around content of the run.
        """
        parts = list_parts(rewrite, request)
        if is_auxiliary:
            parts = [
                part._replace(role="auxiliary") if part.role in _PROMPT_ROLES else part
                for part in parts
            ]
        return apply_edits(rewrite, request, await self._wait(self._native.review_parts(parts)))

    def is_metered(self, model: str) -> bool:
        """Returns whether `[budget]` has a cap, or `[prices]` has `model`."""
        return self._native.is_metered(model)

    def begin_model_call(self) -> ModelCall:
        """If an exception of the call's context ends the run, it is recorded as the model's."""
        call = ModelCall(self._native, self._wait)
        self._model_calls.append(call)
        return call

    async def review_tool(
        self, server_name: str, name: str, description: str | None, schema: dict[str, Any]
    ) -> tuple[str, dict[str, Any]] | None:
        """Returns an MCP tool's edited description and schema, or `None` if it is withheld."""
        definition = {"name": name, "description": description or "", "inputSchema": schema}
        for reviewed in await self._wait(self._native.review_tools(server_name, [definition])):
            return reviewed["description"], reviewed["inputSchema"]
        return None

    async def check_response(
        self,
        rewrite: Rewrite[Value],
        response: Value,
        *,
        stream: "TextStream | None" = None,
        expects_json: bool = False,
        is_relayed: bool = False,
    ) -> Value:
        """Returns `response` as the application may read it. Raises `Stopped`."""
        parts = list_parts(rewrite, response)
        reply_id = stream.reply_id if stream else None
        operation = self._native.check_response(parts, reply_id, expects_json, is_relayed)
        return apply_edits(rewrite, response, await self._wait(operation))

    async def find_hold(self, call: ToolCall) -> Hold | None:
        """Returns the hold of `call`, if the framework has paused for it before."""
        fields = await self._wait(self._native.find_hold(call))
        return None if fields is None else Hold(*fields)

    def check_call(self, call: ToolCall) -> Awaitable[Decision[dict[str, Any]]]:
        return self._wait(self._native.check_call(call))

    def check_result(
        self, part: Part, *, failed: bool = False, is_final: bool = False
    ) -> Awaitable[str | None]:
        """Returns the result's edited text. With `is_final`, it passes the output layer too."""
        return self._wait(self._native.check_result(part, failed, is_final))

    async def set_call_failed(self, call_id: str) -> None:
        await self._wait(self._native.set_call_failed(call_id))

    async def end_call(self, call_id: str, *, has_run: bool) -> None:
        """Ends a call that passed and has no result. If it did not run, its quota is refunded."""
        await self._wait(self._native.end_call(call_id, has_run))

    def close(self, error: BaseException | None = None) -> None:
        """Submits the audit record. It gets only the type of `error`, which may quote content."""
        if error is None or isinstance(error, Stopped):
            self._native.close()
        elif is_cancellation(error):
            self._native.close("disconnected")
        else:
            is_model_error = any(call.error is error for call in self._model_calls)
            status = "model_failed" if is_model_error else "incomplete"
            self._native.close(status, f"the run raised {type(error).__name__}")
        self._model_calls.clear()


class RunFactory:
    """Creates the runs of an adapter that belongs to an agent."""

    def __init__(self, guard: Guard, options: AgentOptions[Any]) -> None:
        other_options: dict[str, Any] = dict(options)
        self._guard = guard
        self._caller = other_options.pop("caller", None)
        self._facts = other_options.pop("facts", None)
        self._options = resolve_options(other_options)

    def create_run(self, context: object, *, is_blocking: bool = False) -> AgentRun:
        caller = self._caller(context) if callable(self._caller) else self._caller
        facts = self._facts(context) if callable(self._facts) else self._facts
        return AgentRun(self._guard, caller, facts, self._options, is_blocking=is_blocking)


class TextStream:
    """The first text block of a streamed response. `AgentRun.check_response` ends it."""

    def __init__(self, run: AgentRun) -> None:
        self._run = run
        self.reply_id = next(reply_ids)
        self.released_length = 0

    async def push(self, chunk: str) -> str:
        text = await self._run._wait(self._run._native.push_reply(self.reply_id, chunk))
        self.released_length += len(text)
        return text
