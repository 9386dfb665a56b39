"""The tool layer, and its mapping to LangGraph's interrupts."""

import dataclasses
import operator
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from ...decision import Decision
from ...errors import UnsupportedError
from .._interception import set_variable
from .._parts import Part
from .._run import AgentRun, ToolCall
from ._context import current_run
from ._messages import create_part, replace_text
from ._tool_events import DelayedEvents, delayed_events

Execute = Callable[[ToolCallRequest], Awaitable[Any]]

# LangChain knows only the name that a server gives itself, which must not select its pins.
_MCP_SERVER_NAME = "langchain"
_REJECTED_MESSAGE = "The call was rejected. Do not repeat it; offer an alternative."
_WITHHELD_MESSAGE = "This tool is not available."


async def review_tool(run: AgentRun, tool: Any) -> BaseTool | None:
    """Returns `tool` as the model may see it, or `None` if it is withheld."""
    if not isinstance(tool, BaseTool):
        raise UnsupportedError(
            "the policies cannot check the calls of a tool that the provider runs"
        )
    if not (isinstance(tool.args_schema, dict) and "mcp" in (tool.metadata or {})):
        return tool
    reviewed = await run.review_tool(
        _MCP_SERVER_NAME, tool.name, tool.description, tool.args_schema
    )
    if reviewed is None:
        return None
    return tool.model_copy(update={"description": reviewed[0], "args_schema": reviewed[1]})


async def run_tool(run: AgentRun, request: ToolCallRequest, execute: Execute) -> Any:
    if request.tool is not None and await review_tool(run, request.tool) is None:
        return _create_error(request, _WITHHELD_MESSAGE)
    tool_call = request.tool_call
    call = ToolCall(tool_call["id"] or "", tool_call["name"], tool_call["args"])
    # LangGraph resumes by running the node again, with the earlier answers in order.
    hold = await run.find_hold(call)
    decision = hold.decision if hold else await run.check_call(call)
    pause_count = hold.pause_count if hold else 1
    while decision.outcome == "hold":
        answers = [interrupt(_create_review_request(call, decision)) for _ in range(pause_count)]
        pause_count = 1
        answer = _parse_answer(answers[-1])
        if answer.get("type") == "reject":
            return _create_error(request, answer.get("message") or _REJECTED_MESSAGE)
        arguments = (
            answer["edited_action"]["args"] if answer.get("type") == "edit" else call.arguments
        )
        is_approved = answer.get("type") in ("approve", "edit")
        decision = await run.check_call(call._replace(arguments=arguments, is_approved=is_approved))
    if not decision.passed:
        return _create_error(request, decision.message or "")
    request = request.override(tool_call={**tool_call, "args": decision.require()})
    events = DelayedEvents(is_blocking=run.is_blocking)
    try:
        result = await _execute_tool(run, request, execute, events)
        is_final = request.tool is not None and request.tool.return_direct
        checked_result = await _check_result(run, call.call_id, result, is_final)
    except GraphBubbleUp:
        await events.send_events()
        raise
    except BaseException as error:
        await events.send_events(error)
        raise
    await events.send_events(None if checked_result is result else checked_result)
    return checked_result


async def _execute_tool(
    run: AgentRun, request: ToolCallRequest, execute: Execute, events: DelayedEvents
) -> Any:
    """An error is checked too, since callbacks get it and a middleware may make it a result."""
    try:
        with set_variable(current_run, None), set_variable(delayed_events, events):
            return await execute(request)
    except GraphBubbleUp:
        raise
    except Exception as error:
        part = Part("tool_result", [str(error)], (), request.tool_call["id"] or "")
        text = await run.check_result(part, failed=True)
        if text is None:
            raise
    raise ToolException(text)


def _create_review_request(call: ToolCall, decision: Decision[Any]) -> dict[str, Any]:
    """The value of `HumanInTheLoopMiddleware`'s interrupts, with the id of the approval."""
    return {
        "action_requests": [
            {"name": call.tool, "args": call.arguments, "description": decision.message}
        ],
        "review_configs": [
            {"action_name": call.tool, "allowed_decisions": ["approve", "edit", "reject"]}
        ],
        "approval_id": decision.approval_id,
    }


def _parse_answer(answer: object) -> dict[str, Any]:
    """An answer with no decision resumes the run with the one that was made in Varco."""
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    return dict(decisions[0]) if decisions else {}


def _create_error(request: ToolCallRequest, message: str) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(message, tool_call_id=call["id"], name=call["name"], status="error")


async def _check_result(run: AgentRun, call_id: str, result: Any, is_final: bool) -> Any:
    """Returns `result` itself if it is unchanged. Its message may be in a `Command` or a list."""
    if isinstance(result, list):
        items = [await _check_result(run, call_id, item, is_final) for item in result]
        return result if all(map(operator.is_, items, result)) else items
    if (
        isinstance(result, Command)
        and isinstance(result.update, dict)
        and "messages" in result.update
    ):
        messages = await _check_result(run, call_id, result.update["messages"], is_final)
        if messages is result.update["messages"]:
            return result
        return dataclasses.replace(result, update={**result.update, "messages": messages})
    if not (isinstance(result, ToolMessage) and result.tool_call_id == call_id):
        return result
    failed = result.status == "error"
    text = await run.check_result(create_part(result), failed=failed, is_final=is_final)
    return result if text is None else replace_text(result, text, run.allows_unread)
