"""Puts the tool layer around each tool that the SDK resolves."""

import functools
import inspect
import json
from typing import Any

from agents import AgentBase, FunctionTool, ItemHelpers, RunContextWrapper, Tool
from agents.exceptions import ModelBehaviorError
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from ...errors import UnsupportedError
from .._interception import copy_fields
from .._run import ToolCall
from ._context import RunContext, current_context, is_nested
from ._items import create_part

_INVALID_ARGUMENTS_MESSAGE = "The arguments are not a JSON object. Correct them and try again."
_HELD_MESSAGE = "The call did not run. It awaits approval, and may be repeated after that."


def install_tool_hook() -> None:
    """Wraps `AgentBase.get_all_tools`, with no effect outside a guarded run.

    The SDK has no run-wide hook that can edit a call. Every tool passes through this method, also
    one of an MCP server, of a handoff's target or of an agent that runs as a tool.
    """
    get_original_tools = AgentBase.get_all_tools

    @functools.wraps(get_original_tools)
    async def get_all_tools(
        agent: AgentBase[Any], run_context: RunContextWrapper[Any]
    ) -> list[Tool]:
        tools = await get_original_tools(agent, run_context)
        context = current_context.get()
        if context is None:
            return tools
        guarded_tools: list[Tool] = []
        for tool in map(guard_tool, tools):
            server_name = getattr(tool._tool_origin, "mcp_server_name", None)
            if server_name is None or await _review_definition(context, server_name, tool):
                guarded_tools.append(tool)
        return guarded_tools

    AgentBase.get_all_tools = get_all_tools  # type: ignore[method-assign, assignment]


def guard_tool(tool: Tool) -> FunctionTool:
    """Returns a copy of `tool` whose calls and results pass the policies."""
    if not isinstance(tool, FunctionTool):
        raise UnsupportedError(
            f"the policies cannot check the calls of `{type(tool).__name__}`; use a function tool "
            "or a local MCP server"
        )
    if is_guarded(tool):
        return tool
    resolve_config = tool._resolve_agent_tool_run_config
    if resolve_config is not None and resolve_config(None) is not None:
        raise UnsupportedError(
            f"the agent tool `{tool.name}` has its own `run_config`, so its model is not guarded"
        )
    invoker = _GuardedInvoker(tool)
    guarded_tool = copy_fields(tool)
    vars(guarded_tool).update(
        on_invoke_tool=invoker.invoke_tool, needs_approval=invoker.needs_approval
    )
    return guarded_tool


def is_guarded(tool: Tool) -> bool:
    invoke = getattr(tool, "on_invoke_tool", None)
    return isinstance(getattr(invoke, "__self__", None), _GuardedInvoker)


def has_own_approval(guarded_tool: Any) -> bool:
    """Returns whether the application may require an approval for the tool, apart from a hold."""
    return guarded_tool.on_invoke_tool.__self__._tool.needs_approval is not False


async def _review_definition(context: RunContext, server_name: str, tool: FunctionTool) -> bool:
    """Edits the definition of an MCP server's `tool`. Returns whether the model may see it."""
    reviewed = await context.run.review_tool(
        server_name, tool.name, tool.description, tool.params_json_schema
    )
    if reviewed is not None:
        tool.description, tool.params_json_schema = reviewed
    return reviewed is not None


def _get_context() -> RunContext:
    context = current_context.get()
    if context is None:
        raise UnsupportedError("a guarded run must be resumed with `GuardedRunner`")
    return context


class _GuardedInvoker:
    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool

    def _create_call(self, call_id: str, arguments: dict[str, Any]) -> ToolCall:
        tool = self._tool
        return ToolCall(call_id, tool.qualified_name, arguments, is_delegation=tool._is_agent_tool)

    async def needs_approval(
        self, run_context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        """The SDK asks this once for each call, unless the tool has a standing approval."""
        context = _get_context()
        if call_id in context.invalid_call_ids:
            return False
        decision = await context.run.check_call(self._create_call(call_id, arguments))
        if decision.outcome == "hold":
            context.holds[call_id] = decision
            return True
        may_ask = self._tool.needs_approval is not False and decision.passed
        if may_ask and await self._has_own_approval(run_context, arguments, call_id):
            await context.run.end_call(call_id, has_run=False)
            return True
        context.decisions[call_id] = self._tool, arguments, decision
        return False

    async def _has_own_approval(
        self, run_context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        evaluation = await evaluate_function_tool_approval(
            self._tool, run_context, json.dumps(arguments), call_id
        )
        return evaluation.outcome != "invoke"

    async def invoke_tool(self, tool_context: ToolContext[Any], arguments_json: str) -> Any:
        context = _get_context()
        call_id = tool_context.tool_call_id
        if callable(self._tool.is_enabled):
            await self._require_enabled(tool_context)
        if call_id in context.invalid_call_ids:
            return _mark_as_error(tool_context, _INVALID_ARGUMENTS_MESSAGE)
        arguments = json.loads(arguments_json)
        tool, checked_arguments, decision = context.decisions.pop(call_id, (None, None, None))
        if decision is None or tool is not self._tool or checked_arguments != arguments:
            # The SDK skips `needs_approval` only for a call that the application has approved.
            call = self._create_call(call_id, arguments)
            call = call._replace(is_approved=decision is None, can_pause=False)
            decision = await context.run.check_call(call)
        if decision.outcome == "hold":
            # The decision's message may have a confirmation code, which the model must not see.
            context.holds[call_id] = decision
            return _mark_as_error(tool_context, _HELD_MESSAGE)
        context.holds.pop(call_id, None)
        if not decision.passed:
            return _mark_as_error(tool_context, decision.message or "")
        if decision.content != arguments:
            arguments_json = tool_context.tool_arguments = json.dumps(decision.content)
        token = is_nested.set(is_nested.get() or self._tool._is_agent_tool)
        try:
            result = await self._tool.on_invoke_tool(tool_context, arguments_json)
        finally:
            is_nested.reset(token)
        return await self._check_result(context, tool_context, result)

    async def _require_enabled(self, tool_context: ToolContext[Any]) -> None:
        """The SDK repeats this test before it runs a tool, but only for the agent's own objects."""
        tool: Any = self._tool
        if tool_context.agent is not None:
            is_enabled = tool.is_enabled(tool_context, tool_context.agent)
            if not (await is_enabled if inspect.isawaitable(is_enabled) else is_enabled):
                raise ModelBehaviorError(f"Tool {tool.name} is currently disabled.")

    async def _check_result(
        self, context: RunContext, tool_context: ToolContext[Any], result: Any
    ) -> Any:
        assert tool_context.tool_call is not None
        failed = getattr(tool_context, _DEFAULT_FAILURE_HANDLED_ATTR, False)
        has_schema = not failed and self._tool.output_json_schema is not None
        output = result
        if has_schema or not isinstance(result, str):
            output = ItemHelpers.tool_call_output_item(
                tool_context.tool_call,
                result,
                output_json_schema=self._tool.output_json_schema if has_schema else None,
                output_type_adapter=self._tool._output_type_adapter if has_schema else None,
            )["output"]
        part = create_part("tool_result", output, tool_context.tool_call_id)
        is_final = not is_nested.get() and self._may_end_run(tool_context)
        text = await context.run.check_result(part, failed=failed, is_final=is_final)
        if text is None:
            return result
        if part.unread_kinds and context.run.allows_unread:
            return [{"type": "text", "text": text}, *filter(_is_unread, _list_outputs(result))]
        # The edited text may no longer match the tool's output schema.
        return _mark_as_error(tool_context, text) if has_schema else text

    def _may_end_run(self, tool_context: ToolContext[Any]) -> bool:
        behavior = getattr(tool_context.agent, "tool_use_behavior", "run_llm_again")
        if isinstance(behavior, dict):
            names = behavior["stop_at_tool_names"]
            return self._tool.name in names or self._tool.qualified_name in names
        return bool(behavior != "run_llm_again")


def _list_outputs(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def _is_unread(output: Any) -> bool:
    return bool((output["type"] if isinstance(output, dict) else output.type) != "text")


def _mark_as_error(tool_context: ToolContext[Any], message: str) -> str:
    """Exempts `message` from the tool's output schema, like the SDK's own error messages."""
    setattr(tool_context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
    return message
