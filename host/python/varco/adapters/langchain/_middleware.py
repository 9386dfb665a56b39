"""The agent middleware."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from ...errors import UnsupportedError
from ...guard import Guard
from .._options import AgentOptions
from .._run import RunFactory, create_provider_state_error, run_blocking
from ._auxiliary import install_model_hooks
from ._context import get_current_run
from ._graph import install_graph_hooks
from ._messages import MessageRewriter
from ._model import GuardedChatModel
from ._tool_events import install_tool_event_hooks
from ._tools import review_tool, run_tool

Handler = Callable[[Any], Awaitable[Any]]

# The functions with which LangChain calls a model or a tool, after the last middleware.
_INNERMOST_HANDLER_NAMES = {"_execute_model_sync", "_execute_model_async", "execute"}
_PROVIDER_STATE_SETTINGS = ("previous_response_id", "use_previous_response_id", "conversation")


class VarcoMiddleware(AgentMiddleware[Any, Any, Any]):
    """Applies the four layers to an agent. It must be the last of the agent's `middleware`.

    `caller` and `facts` are values, or functions of the `Runtime`. A message or a reply that does
    not pass raises `varco.Blocked` or `varco.Held`. A blocked tool call gets the block message as
    its result, and a held one interrupts the graph like `HumanInTheLoopMiddleware`.
    """

    def __init__(self, guard: Guard, **options: Unpack[AgentOptions[Runtime[Any]]]) -> None:
        self.run_factory = RunFactory(guard, options)
        _install_hooks()

    def before_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        """The node of this method marks the graph as guarded."""
        get_current_run()

    async def abefore_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        get_current_run()

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        _require_innermost(handler)
        return run_blocking(_call_model(request, _wrap_blocking(handler)))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        _require_innermost(handler)
        return await _call_model(request, handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        _require_innermost(handler)
        return run_blocking(run_tool(get_current_run(), request, _wrap_blocking(handler)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        _require_innermost(handler)
        return await run_tool(get_current_run(), request, handler)


@functools.cache
def _install_hooks() -> None:
    """They have no effect outside a guarded agent."""
    install_graph_hooks()
    install_model_hooks()
    install_tool_event_hooks()


async def _call_model(request: ModelRequest[Any], handler: Handler) -> Any:
    _reject_provider_state(request)
    run = get_current_run()
    system_messages = [request.system_message] if request.system_message else []
    rewrite = MessageRewriter(keeps_unread=run.allows_unread)
    messages: list[Any] = [*system_messages, *request.messages]
    messages = await run.review_request(rewrite, messages)
    reviewed_tools = [await review_tool(run, tool) for tool in request.tools]
    tools = [tool for tool in reviewed_tools if tool is not None]
    return await handler(
        request.override(
            model=GuardedChatModel.from_model(request.model, run, {tool.name for tool in tools}),
            system_message=messages[0] if system_messages else None,
            messages=messages[len(system_messages) :],
            tools=[*tools],
        )
    )


def _wrap_blocking(handler: Callable[[Any], Any]) -> Handler:
    async def call_handler(request: Any) -> Any:
        return handler(request)

    return call_handler


def _require_innermost(handler: Callable[[Any], Any]) -> None:
    if getattr(handler, "__name__", None) not in _INNERMOST_HANDLER_NAMES:
        raise UnsupportedError(
            "`VarcoMiddleware` must be last in `middleware`, because a later one could change a "
            "request after its check"
        )


def _reject_provider_state(request: ModelRequest[Any]) -> None:
    model_options = getattr(request.model, "model_kwargs", None) or {}
    for name in _PROVIDER_STATE_SETTINGS:
        if (
            request.model_settings.get(name)
            or model_options.get(name)
            or getattr(request.model, name, None)
        ):
            raise create_provider_state_error(name)
