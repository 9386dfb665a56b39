"""Guardrails for LLM agents: sandboxed policies, chained across four layers and reloaded live.

    with varco.Guard.from_file("varco.toml") as guard, guard.begin(user="u-1") as interaction:
        question = interaction.input(message).require()

`varco.adapters` adds a guard to an agent framework. To write a policy that is compiled to
WebAssembly, import `varco_sdk` instead; `varco policy new --lang python` provides it.
"""

from ._callbacks import Policy, policy
from .approvals import Approval, Approvals
from .decision import Blocked, Decision, Failure, Finding, Held, PolicyResult, Stopped
from .errors import (
    ApprovalClosedError,
    ApprovalError,
    ApprovalNotFoundError,
    ApprovalPendingError,
    ClosedError,
    LoadError,
    PolicyError,
    StoreError,
    UnsupportedError,
    VarcoError,
)
from .event import Caller, Event, Layer, Span, Tool
from .guard import Guard, ResumeResult, Status
from .interaction import Interaction, ReplyStream
from .verdict import Verdict

__all__ = [
    "Approval",
    "ApprovalClosedError",
    "ApprovalError",
    "ApprovalNotFoundError",
    "ApprovalPendingError",
    "Approvals",
    "Blocked",
    "Caller",
    "ClosedError",
    "Decision",
    "Event",
    "Failure",
    "Finding",
    "Guard",
    "Held",
    "Interaction",
    "Layer",
    "LoadError",
    "Policy",
    "PolicyError",
    "PolicyResult",
    "ReplyStream",
    "ResumeResult",
    "Span",
    "Status",
    "Stopped",
    "StoreError",
    "Tool",
    "UnsupportedError",
    "VarcoError",
    "Verdict",
    "policy",
]
