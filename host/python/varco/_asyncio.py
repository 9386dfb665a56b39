"""Runs a native operation in an asyncio task."""

import asyncio
import contextvars
import itertools
import os
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from ._library import get_module

if TYPE_CHECKING:
    from ._native import Operation

Result = TypeVar("Result")


class _LoopWaiters:
    """The operations that wait in one event loop. It must not refer to the loop while idle."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.process_id = os.getpid()
        self.notifier = get_module().Notifier()
        self.futures: dict[int, asyncio.Future[None]] = {}
        self.operations: dict[int, Operation[Any]] = {}
        # The reader would keep the context variables of the current request alive.
        contextvars.Context().run(loop.add_reader, self.notifier.fileno(), self._wake_tasks)

    def _wake_tasks(self) -> None:
        for token in self.notifier.take_tokens():
            future = self.futures.get(token)
            if future is not None and not future.done():
                future.set_result(None)


_waiters_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWaiters] = WeakKeyDictionary()
_tokens = itertools.count()


async def run_operation(operation: "Operation[Result]") -> Result:
    """Returns the result of `operation`. Cancelling the task cancels the operation."""
    result = operation.poll()
    if result is not None:
        return result[0]
    loop = asyncio.get_running_loop()
    waiters = _waiters_by_loop.get(loop)
    if waiters is None or waiters.process_id != os.getpid():
        waiters = _waiters_by_loop[loop] = _LoopWaiters(loop)
    token = next(_tokens)
    waiters.operations[token] = operation
    try:
        while (result := operation.poll(waiters.notifier, token)) is None:
            waiters.futures[token] = loop.create_future()
            await waiters.futures[token]
        return result[0]
    finally:
        operation.cancel()
        del waiters.operations[token]
        waiters.futures.pop(token, None)


def cancel_operations() -> None:
    """Releases the interactions that abandoned tasks have locked. Call it only at exit."""
    for waiters in list(_waiters_by_loop.values()):
        for operation in list(waiters.operations.values()):
            operation.cancel()
