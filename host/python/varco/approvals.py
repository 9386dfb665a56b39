"""The operator's access to held events."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ._asyncio import run_operation
from .event import Caller, Layer

if TYPE_CHECKING:
    from . import _native


@dataclass(frozen=True)
class Approval:
    """A held event and its status, such as `pending`, `approved` or `rejected`."""

    id: str
    status: str
    created: datetime
    expires: datetime
    caller: Caller
    layer: Layer
    tool: str | None
    content: Any
    """The held text, arguments or result."""
    edited: Any
    """The approver's replacement for `content`, or `None`."""
    reasons: dict[str, str | None]
    """The reason of each policy that holds the event."""
    decided_by: str | None


def parse_approval(document: dict[str, Any]) -> Approval:
    caller_fields = (field.name for field in fields(Caller) if field.name in document)
    [content] = document["content"].values()
    [edited] = document["edited"].values() if "edited" in document else [None]
    return Approval(
        id=document["id"],
        status=document["status"],
        created=datetime.fromisoformat(document["created"]),
        expires=datetime.fromisoformat(document["expires"]),
        caller=Caller(**{name: document[name] for name in caller_fields}),
        layer=document["layer"],
        tool=document.get("tool"),
        content=content,
        edited=edited,
        reasons={hold["policy"]: hold.get("reason") for hold in document["holds"]},
        decided_by=document.get("decided", {}).get("by"),
    )


class Approvals:
    """The approvals of all callers. Each method has an `_async` form, and may raise `ApprovalError`."""

    def __init__(self, get_native: Callable[[], "_native.Approvals"]) -> None:
        self._get_native = get_native

    def get(self, approval_id: str) -> Approval:
        return parse_approval(self._get_native().get(approval_id).wait())

    async def get_async(self, approval_id: str) -> Approval:
        return parse_approval(await run_operation(self._get_native().get(approval_id)))

    def list_pending(self) -> list[Approval]:
        """Returns the pending approvals, oldest first."""
        return list(map(parse_approval, self._get_native().list_pending().wait()))

    async def list_pending_async(self) -> list[Approval]:
        return list(map(parse_approval, await run_operation(self._get_native().list_pending())))

    def wait(self, approval_id: str) -> Approval:
        """Waits until the approval is decided, in any process, or expires."""
        return parse_approval(self._get_native().wait(approval_id).wait())

    async def wait_async(self, approval_id: str) -> Approval:
        return parse_approval(await run_operation(self._get_native().wait(approval_id)))

    def approve(
        self, approval_id: str, *, by: str, edit: Any = None, note: str | None = None
    ) -> Approval:
        """Approves the held content, or else `edit`, which the policies check first."""
        return parse_approval(self._get_native().decide(approval_id, True, edit, by, note).wait())

    async def approve_async(
        self, approval_id: str, *, by: str, edit: Any = None, note: str | None = None
    ) -> Approval:
        operation = self._get_native().decide(approval_id, True, edit, by, note)
        return parse_approval(await run_operation(operation))

    def reject(self, approval_id: str, *, by: str, note: str | None = None) -> Approval:
        return parse_approval(self._get_native().decide(approval_id, False, None, by, note).wait())

    async def reject_async(self, approval_id: str, *, by: str, note: str | None = None) -> Approval:
        operation = self._get_native().decide(approval_id, False, None, by, note)
        return parse_approval(await run_operation(operation))
