"""The checks of one request."""

import asyncio
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ._asyncio import run_operation
from .decision import Decision
from .errors import ClosedError

if TYPE_CHECKING:
    from . import _native

Arguments = dict[str, Any]
Concealable = TypeVar("Concealable", str, Arguments)

reply_ids = itertools.count()


class Interaction:
    """The evaluation of one request at the four layers, under one version of the configuration.

    Each check has an `_async` form. A policy's failure blocks the event, and raises no exception.
    Threads and tasks may share an interaction; its checks then run in turn. Closing it submits its
    audit record.
    """

    __slots__ = ("_guard", "_native")

    def __init__(self, native: "_native.Interaction", guard: object) -> None:
        self._native = native
        # An unreferenced guard would close.
        self._guard = guard

    def perimeter(self, byte_count: int) -> Decision[None]:
        """Checks the caller and the size of the request, before any content is read."""
        return Decision(*self._native.perimeter(byte_count).wait())

    async def perimeter_async(self, byte_count: int) -> Decision[None]:
        return Decision(*await run_operation(self._native.perimeter(byte_count)))

    def input(self, text: str) -> Decision[str]:
        """Checks the user's message, before the model reads it."""
        return Decision(*self._native.check_input_blocking(text))

    async def input_async(self, text: str) -> Decision[str]:
        return Decision(*await run_operation(self._native.input(text)))

    def tool_call(
        self, tool: str, arguments: Arguments, *, reason: str | None = None
    ) -> Decision[Arguments]:
        """Checks a call and the model's `reason` for it. Run it with the decision's content."""
        return Decision(*self._native.tool_call(tool, arguments, reason).wait())

    async def tool_call_async(
        self, tool: str, arguments: Arguments, *, reason: str | None = None
    ) -> Decision[Arguments]:
        return Decision(*await run_operation(self._native.tool_call(tool, arguments, reason)))

    def tool_result(
        self, tool: str, arguments: Arguments, result: Any, *, failed: bool = False
    ) -> Decision[Any]:
        """Checks a tool's JSON `result`, before the model reads it.

        With `failed`, it is the error of a call that had no effect, whose quota is refunded.
        """
        return Decision(*self._native.tool_result(tool, arguments, result, failed).wait())

    async def tool_result_async(
        self, tool: str, arguments: Arguments, result: Any, *, failed: bool = False
    ) -> Decision[Any]:
        operation = self._native.tool_result(tool, arguments, result, failed)
        return Decision(*await run_operation(operation))

    def output(self, text: str) -> Decision[str]:
        """Checks the reply, before the user reads it."""
        return Decision(*self._native.check_output_blocking(text))

    async def output_async(self, text: str) -> Decision[str]:
        return Decision(*await run_operation(self._native.output(text)))

    def begin_reply(self) -> "ReplyStream":
        """Starts a reply that is checked as the model generates it."""
        return ReplyStream(self)

    def stream_output(self, chunks: Iterable[str]) -> Iterator[str]:
        """Yields the text of `chunks` as it passes. Raises `Stopped` if the reply does not."""
        reply = self.begin_reply()
        for chunk in chunks:
            if text := reply.push(chunk):
                yield text
        if text := reply.end().require():
            yield text

    async def stream_output_async(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]:
        reply = self.begin_reply()
        async for chunk in chunks:
            if text := await reply.push_async(chunk):
                yield text
        if text := (await reply.end_async()).require():
            yield text

    def set_fact(self, name: str, value: Any) -> None:
        """Sets the fact `name`, which policies trust, to the JSON `value` for all later checks."""
        self._native.set_fact(name, value).wait()

    async def set_fact_async(self, name: str, value: Any) -> None:
        await run_operation(self._native.set_fact(name, value))

    def conceal(self, content: Concealable) -> Concealable:
        """Replaces real values with their pseudonyms, for content that joins the model's history."""
        return self._native.conceal(content).wait()

    async def conceal_async(self, content: Concealable) -> Concealable:
        return await run_operation(self._native.conceal(content))

    @property
    def id(self) -> str | None:
        """The id of the audit record, or `None` if the audit is off."""
        return self._native.get_id()

    def close(self) -> None:
        """Submits the audit record. It does not wait for the store."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None and is_cancellation(error):
            self._native.close("disconnected")
        else:
            self._native.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(error_type, error, traceback)


class ReplyStream:
    """A reply that is checked incrementally. If it passes, the released text is a prefix of it."""

    def __init__(self, interaction: Interaction) -> None:
        self._interaction = interaction
        self._id = next(reply_ids)
        self._chunks: list[str] | None = []

    def push(self, chunk: str) -> str:
        """Appends the model's next `chunk`. Returns the newly released text, which may be empty."""
        return self._start_push(chunk).wait()

    async def push_async(self, chunk: str) -> str:
        return await run_operation(self._start_push(chunk))

    def end(self) -> Decision[str]:
        """Checks the complete reply. The decision's content is the part not yet released."""
        return Decision(*self._start_end().wait())

    async def end_async(self) -> Decision[str]:
        return Decision(*await run_operation(self._start_end()))

    def _start_push(self, chunk: str) -> "_native.Operation[str]":
        operation = self._interaction._native.push_reply(self._id, chunk)
        self._get_chunks().append(chunk)
        return operation

    def _start_end(self) -> "_native.Operation[_native.DecisionFields]":
        text = "".join(self._get_chunks())
        self._chunks = None
        return self._interaction._native.end_reply(self._id, text)

    def _get_chunks(self) -> list[str]:
        if self._chunks is None:
            raise ClosedError("the reply has ended")
        return self._chunks


def is_cancellation(error: BaseException) -> bool:
    """Returns whether `error` means that the consumer of the reply is gone."""
    return isinstance(error, asyncio.CancelledError | GeneratorExit)
