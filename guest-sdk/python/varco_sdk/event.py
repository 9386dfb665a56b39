"""The input of a check."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Layer = Literal["perimeter", "input", "tool.call", "tool.result", "output"]


class Span(NamedTuple):
    """The slice `event.texts[text][start:end]`."""

    start: int
    end: int
    text: int = 0


@dataclass
class Caller:
    """The caller's identity, as asserted by the trusted service."""

    tenant: str | None = None
    user: str | None = None
    key: str | None = None
    roles: list[str] = field(default_factory=list)
    agent: str | None = None
    conversation: str | None = None
    language: str | None = None
    attributes: dict[str, Any] | None = None


@dataclass
class Tool:
    """The tool call of an event. `result` is set only at the `tool.result` layer."""

    name: str
    arguments: dict[str, Any]
    result: Any = None
    failed: bool = False


@dataclass
class Event:
    """The content and context of one check.

    `texts` contains the message, or each key, string and number of a tool's JSON. `kinds` has the
    kind of each text.
    """

    layer: Layer
    texts: list[str] = field(default_factory=list)
    kinds: list[Literal["prose", "key", "number"]] = field(default_factory=list)
    bytes: int = 0
    caller: Caller = field(default_factory=Caller)
    labels: dict[str, str] = field(default_factory=dict)
    tool: Tool | None = None
    relayed: bool = False
    user_message: str | None = None
    reason: str | None = None
    confidence: float | None = None

    @property
    def text(self) -> str:
        """The text at the input and output layers, and an empty string at the others."""
        return self.texts[0] if self.texts and not self.tool else ""

    def at(self, span: Span) -> str:
        """Returns the text at `span`."""
        return self.texts[span.text][span.start : span.end]

    @classmethod
    def input(cls, text: str) -> "Event":
        return cls("input", [text], ["prose"], len(text.encode()))

    @classmethod
    def output(cls, text: str) -> "Event":
        return cls("output", [text], ["prose"], len(text.encode()))
