"""The result of a check."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from .event import Span


class Finding(NamedTuple):
    kind: str
    span: Span | None
    score: float | None
    detail: str | None
    quotable: bool


@dataclass
class Verdict:
    """The result of a check. The operator sees reasons and details: never quote content."""

    outcome: Literal["allow", "flag", "hold", "block"] = "allow"
    reason: str | None = None
    decider: Literal["operator", "user", "both"] = "operator"
    retry_after_ms: int | None = None
    messages: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    edits: list[tuple[Span, str]] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)

    @classmethod
    def allow(cls) -> Self:
        return cls()

    @classmethod
    def flag(cls, reason: str) -> Self:
        """Allows the event, and flags it for review."""
        return cls("flag", reason)

    @classmethod
    def hold(cls, reason: str) -> Self:
        """Holds the event for an operator's approval."""
        return cls("hold", reason)

    @classmethod
    def confirm(cls, reason: str) -> Self:
        """Holds a tool call for the end user's confirmation."""
        return cls("hold", reason, "user")

    @classmethod
    def block(cls, reason: str) -> Self:
        return cls("block", reason)

    def message(self, text: str, language: str = "en") -> Self:
        """Sets the end-user message in `language` for a hold or block."""
        self.messages[language] = text
        return self

    def finding(
        self,
        kind: str,
        span: Span | None = None,
        *,
        score: float | None = None,
        detail: str | None = None,
        quotable: bool = False,
    ) -> Self:
        """Adds a finding. The audit log omits the text at `span` unless `quotable` is true."""
        self.findings.append(Finding(kind, span, score, detail, quotable))
        return self

    def replace(self, span: Span, replacement: str) -> Self:
        self.edits.append((span, replacement))
        return self

    def label(self, name: str, value: str) -> Self:
        self.labels[name] = value
        return self
