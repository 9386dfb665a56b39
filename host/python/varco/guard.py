"""A configuration that reloads when its files change."""

import asyncio
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ._asyncio import run_operation
from ._callbacks import FactFunction, Policy
from ._guard_handle import GuardHandle
from .approvals import Approval, Approvals, parse_approval
from .decision import Decision
from .errors import ClosedError
from .interaction import Interaction


@dataclass(frozen=True)
class Status:
    """The digest of the active policy set, and the error that rejected the latest reload."""

    digest: str
    error: str | None


class ResumeResult(NamedTuple):
    """A resumed event. Run an approved tool, pass its result to `interaction`, and close that."""

    interaction: Interaction
    approval: Approval
    decision: Decision[Any]


class Guard:
    """The policies, store and channels of one `varco.toml`. Threads and tasks share one guard.

    It is closed at exit, if not before. After a fork, the child loads the configuration again.
    """

    def __init__(self, handle: GuardHandle) -> None:
        """Use `from_file` or `from_toml`."""
        self._handle = handle
        weakref.finalize(self, handle.close_and_log_errors).atexit = False

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        policies: Iterable[Policy] = (),
        facts: Mapping[str, FactFunction] | None = None,
    ) -> Self:
        """Loads the configuration at `path`, or raises `LoadError`.

        `policies` join its chain. Each function in `facts` receives the `Event` when a policy
        requests the fact of that name, and returns a JSON value.
        """
        handle = GuardHandle(os.path.abspath(path), "", policies, facts)
        handle.finish_load(handle.start_load().wait())
        return cls(handle)

    @classmethod
    async def from_file_async(
        cls,
        path: str | os.PathLike[str],
        *,
        policies: Iterable[Policy] = (),
        facts: Mapping[str, FactFunction] | None = None,
    ) -> Self:
        handle = GuardHandle(os.path.abspath(path), "", policies, facts)
        handle.finish_load(await run_operation(handle.start_load()))
        return cls(handle)

    @classmethod
    def from_toml(
        cls,
        toml: str,
        *,
        policies: Iterable[Policy] = (),
        facts: Mapping[str, FactFunction] | None = None,
    ) -> Self:
        """Like `from_file`, from the text `toml`. Without a `[store]` table, state is in memory."""
        handle = GuardHandle(None, toml, policies, facts)
        handle.finish_load(handle.start_load().wait())
        return cls(handle)

    def begin(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        key: str | None = None,
        roles: Sequence[str] | None = None,
        agent: str | None = None,
        conversation: str | None = None,
        language: str | None = None,
        attributes: dict[str, Any] | None = None,
    ) -> Interaction:
        """Starts an interaction for the `Caller` with these fields, which policies trust."""
        caller = (tenant, user, key, roles, agent, conversation, language, attributes)
        try:
            return Interaction(self._handle.native.begin(caller), self)
        except ClosedError:
            pass
        return Interaction(self._handle.get_native().begin(caller), self)

    def resume(self, approval_id: str) -> ResumeResult:
        """Consumes a decided approval, and checks its event again. Of several calls, one succeeds."""
        return self._create_resume_result(*self._handle.get_native().resume(approval_id).wait())

    async def resume_async(self, approval_id: str) -> ResumeResult:
        operation = self._handle.get_native().resume(approval_id)
        return self._create_resume_result(*await run_operation(operation))

    def _create_resume_result(self, interaction: Any, approval: Any, decision: Any) -> ResumeResult:
        return ResumeResult(
            Interaction(interaction, self), parse_approval(approval), Decision(*decision)
        )

    @property
    def approvals(self) -> Approvals:
        return Approvals(lambda: self._handle.get_native().get_approvals())

    @property
    def status(self) -> Status:
        return Status(*self._handle.get_native().get_status())

    def flush(self) -> None:
        """Waits until the records of closed interactions are in the store, or raises `StoreError`."""
        self._handle.get_native().flush().wait()

    async def flush_async(self) -> None:
        await run_operation(self._handle.get_native().flush())

    def close(self) -> None:
        """Closes the recorded interactions that are still open, flushes, and stops reloading."""
        if operation := self._handle.start_close():
            operation.wait()

    async def close_async(self) -> None:
        # In a thread, so that cancelling the task does not interrupt the flush.
        await asyncio.shield(asyncio.to_thread(self.close))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()
