"""The run of the current invocation of a graph."""

from contextvars import ContextVar

from ...errors import UnsupportedError
from .._run import AgentRun

# It is `None` in a tool and in a checked model call, where no further call belongs to the run.
current_run: ContextVar[AgentRun | None] = ContextVar("varco_run", default=None)


def get_current_run() -> AgentRun:
    run = current_run.get()
    if run is None:
        raise UnsupportedError(
            "`VarcoMiddleware` must be in the `middleware` of the agent that is invoked, so that "
            "the input is checked before the graph starts"
        )
    return run
