"""The state of a guarded run, as the SDK's callbacks find it."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ...decision import Decision
from .._run import AgentRun


@dataclass
class RunContext:
    run: AgentRun
    invalid_call_ids: set[str] = field(default_factory=set)
    """The calls whose arguments were not a JSON object."""
    decisions: dict[str, tuple[object, dict[str, Any], Decision[Any]]] = field(default_factory=dict)
    """The tool, the arguments and the decision of each call that `needs_approval` has checked."""
    holds: dict[str, Decision[dict[str, Any]]] = field(default_factory=dict)


current_context: ContextVar[RunContext | None] = ContextVar("varco_run_context", default=None)
current_agent: ContextVar[Any] = ContextVar("varco_current_agent")
# Whether the current agent runs within another's run, as a tool, a guardrail or a hook does.
is_nested: ContextVar[bool] = ContextVar("varco_is_nested", default=False)
