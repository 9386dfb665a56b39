"""The result of a check, and the exceptions that carry it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, cast

from .errors import VarcoError

Outcome = Literal["allow", "flag", "hold", "block"]
Content = TypeVar("Content")


@dataclass(frozen=True)
class Finding:
    """A detection. `start` and `end` are `str` indices into the content before any edit.

    In a tool's JSON, they refer to the string at the JSON Pointer `path`. They are `None` if the
    finding has no span, is in a key, or is under a key that `path` masks with `*`.
    """

    policy: str
    kind: str
    start: int | None = None
    end: int | None = None
    path: str | None = None
    in_key: bool = False
    score: float | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Failure:
    """A check that gave no verdict. `policy` is `None` if the failure is not specific to one."""

    kind: str
    detail: str
    policy: str | None = None


@dataclass(frozen=True)
class PolicyResult:
    """The verdict of one policy. Only a shadow policy's result has its `findings`."""

    policy: str
    outcome: Outcome
    reason: str | None = None
    findings: Sequence[Finding] = ()


class Decision(Generic[Content]):
    """The chain's decision on one event. Only `content` and `message` are for the end user."""

    outcome: Outcome
    content: Content | None
    """The content with the policies' edits, or `None` if it did not pass."""
    message: str | None = None
    """The message for the end user, on a hold or block."""
    policy: str | None = None
    """The first policy that returned `outcome`, unless that is `allow`."""
    reason: str | None = None
    approval_id: str | None = None
    """The approval that a hold waits for, or that decided the event."""
    retry_after: int | None = None
    """Seconds until the same event might pass."""
    edited: bool = False
    findings: Sequence[Finding] = ()
    verdicts: Sequence[PolicyResult] = ()
    shadow: Sequence[PolicyResult] = ()
    errors: Sequence[Failure] = ()
    _labels: Mapping[str, str] | None = None

    def __init__(
        self, outcome: Outcome, content: Content | None, report: dict[str, Any] | None = None
    ) -> None:
        # Most decisions have no report, and keep the defaults of the class.
        self.outcome = outcome
        self.content = content
        if report is not None:
            self._apply_report(report)

    def _apply_report(self, report: dict[str, Any]) -> None:
        self.message = report.get("message")
        self.policy = report.get("policy")
        self.reason = report.get("reason")
        self.approval_id = report["approval_id"]
        self.retry_after = report.get("retry_after")
        self.edited = report["edited"]
        self.findings = _parse_findings(report)
        self.verdicts = tuple(map(_parse_policy_result, report.get("verdicts", ())))
        self.shadow = tuple(map(_parse_policy_result, report.get("shadow", ())))
        self.errors = tuple(Failure(**fields) for fields in report.get("errors", ()))
        self._labels = report["labels"]

    @property
    def labels(self) -> Mapping[str, str]:
        """The labels that policies have set in this interaction."""
        return self._labels or {}

    @property
    def passed(self) -> bool:
        """Whether the outcome is `allow` or `flag`."""
        return self.outcome in ("allow", "flag")

    def require(self) -> Content:
        """Returns the content if it passed. Otherwise raises `Held` or `Blocked`."""
        if self.passed:
            return cast(Content, self.content)
        raise Held(self) if self.outcome == "hold" else Blocked(self)

    def __bool__(self) -> bool:
        # With the default, `if decision:` would accept blocked content.
        return self.passed

    def __repr__(self) -> str:
        return f"Decision(outcome={self.outcome!r}, policy={self.policy!r}, reason={self.reason!r})"


class Stopped(VarcoError):
    """The content did not pass. `str(error)` is the message for the end user."""

    def __init__(self, decision: Decision[Any]) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.message or ""


class Blocked(Stopped):
    """A policy blocked the content, or its check failed."""


class Held(Stopped):
    """The content waits for the approval `decision.approval_id`."""


def _parse_findings(fields: dict[str, Any]) -> tuple[Finding, ...]:
    return tuple(Finding(**finding) for finding in fields.get("findings", ()))


def _parse_policy_result(fields: dict[str, Any]) -> PolicyResult:
    findings = _parse_findings(fields)
    return PolicyResult(fields["policy"], fields["outcome"], fields.get("reason"), findings)
