"""What the scenarios need from a framework."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import varco
from pydantic import BaseModel

Answer = Literal["approve", "reject"] | None


class Customer(BaseModel):
    email: str
    note: str


@dataclass
class Turn:
    output: Any = None
    approval_ids: list[str] = field(default_factory=list)
    deltas: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    """The `repr` of all that the application received."""


class Assistant(ABC):
    """One conversation, which is stored in `directory` so that another process can continue it."""

    def __init__(
        self,
        guard: varco.Guard,
        url: str,
        directory: Path,
        *,
        api: Literal["chat", "responses"] = "responses",
        is_streamed: bool = False,
        is_structured: bool = False,
        **adapter_options: Any,
    ) -> None:
        self.guard = guard
        self.url = url
        self.directory = directory
        self.api = api
        self.is_streamed = is_streamed
        self.is_structured = is_structured
        self.adapter_options = adapter_options
        self.caller = varco.Caller(user=directory.name)
        self.instructions = "You are a shop assistant."
        self.calls: list[tuple[str, Any]] = []
        self.order: Any = "shipped"
        self.on_delta: Callable[[], None] = lambda: None
        self.turn = Turn()

    def list_tools(self) -> list[Callable[..., Any]]:
        def refund(amount: int) -> str:
            """Pays money back."""
            self.calls.append(("refund", amount))
            return f"refunded {amount}"

        def send_receipt(to: str) -> str:
            """Emails the receipt."""
            self.calls.append(("send_receipt", to))
            return f"sent to {to}"

        def check_order(query: str) -> Any:
            """Finds an order."""
            self.calls.append(("check_order", query))
            return self.order() if callable(self.order) else self.order

        return [refund, send_receipt, check_order]

    def send(self, message: str, image_url: str | None = None) -> Turn:
        self.turn = Turn()
        asyncio.run(self.send_message(message, image_url))
        return self.turn

    def resume(self, answer: Answer) -> Turn:
        """Gives `answer` for each held call, through the framework."""
        self.turn = Turn()
        asyncio.run(self.resume_run(answer))
        return self.turn

    def add_event(self, event: object, delta: str | None = None) -> None:
        self.turn.events.append(repr(event))
        if delta:
            self.turn.deltas.append(delta)
            self.on_delta()

    @abstractmethod
    async def send_message(self, message: str, image_url: str | None) -> None: ...

    @abstractmethod
    async def resume_run(self, answer: Answer) -> None: ...
