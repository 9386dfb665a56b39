"""Guards the agents that a history processor or another hook runs, as for summaries.

Such an agent has no `VarcoCapability`, and would send the real values of pseudonyms.
"""

import functools
from contextvars import ContextVar
from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import Model

from .._interception import wrap_method
from .._run import AgentRun
from ._messages import MessageRewriter
from ._model import GuardedModel

# It is `None` in a tool, whose agents do not belong to the run.
current_run: ContextVar[AgentRun | None] = ContextVar("varco_run", default=None)


class InnermostCapability(AbstractCapability[Any]):
    """The base of this adapter's capabilities."""

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Another capability could otherwise change a request after its check.
        return CapabilityOrdering(position="innermost")


class _AuxiliaryCapability(InnermostCapability):
    def __init__(self, run: AgentRun) -> None:
        self._run = run
        self._has_own_guard = False

    async def before_run(self, ctx: RunContext[Any]) -> None:
        # Every `wrap_run` has been entered, and that of a `VarcoCapability` sets its own run.
        self._has_own_guard = current_run.get() is not self._run

    def get_wrapper_model(self, model: Model) -> Model | None:
        if self._has_own_guard:
            return None
        rewrite = MessageRewriter(keeps_unread=self._run.allows_unread)
        return GuardedModel(model, self._run, rewrite, is_auxiliary=True)


@functools.cache
def install_agent_hook() -> None:
    """Wraps `Agent.iter`, which starts every run. It has no effect outside a guarded run."""
    wrap_method(Agent, "iter", _start_agent)


def _start_agent(start: Any, /, *arguments: Any, **options: Any) -> Any:
    if (run := current_run.get()) is not None:
        options["capabilities"] = [*(options.get("capabilities") or ()), _AuxiliaryCapability(run)]
    return start(*arguments, **options)
