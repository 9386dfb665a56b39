"""Starts guarded runs."""

import asyncio
import functools
from collections.abc import Mapping
from typing import Any, Unpack

from agents import (
    Agent,
    OpenAIConversationsSession,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
    TResponseInputItem,
)
from agents.memory import is_openai_responses_compaction_aware_session
from agents.result import RunResultBase
from agents.run import AgentRunner
from agents.run_internal.model_provider_lifecycle import _normalize_run_config_for_runner
from agents.util._approvals import parse_function_tool_arguments

from ...decision import Decision
from ...errors import UnsupportedError
from ...event import Caller
from ...guard import Guard
from .._interception import copy_fields, set_variable, wrap_method
from .._options import AdapterOptions, resolve_options
from .._run import AgentRun, ToolCall, create_provider_state_error
from ._context import RunContext, current_agent, current_context, is_nested
from ._items import InputRewriter, qualify_name
from ._model import GuardedModel, convert_input
from ._tools import guard_tool, has_own_approval, install_tool_hook

RunInput = str | list[TResponseInputItem] | RunState[Any, Any]

_HOLDS_ATTRIBUTE = "_varco_holds"


class GuardedRunner:
    """Replaces `agents.Runner`. Its methods also take a `caller` and `facts` for the policies.

    A message or a reply that does not pass raises `varco.Blocked` or `varco.Held`. A blocked tool
    call gets the block message as its result, and a held one is among the result's `interruptions`.
    """

    def __init__(self, guard: Guard, **options: Unpack[AdapterOptions]) -> None:
        self._guard = guard
        self._options = resolve_options(options)
        _install_hooks()

    async def run(
        self,
        starting_agent: Agent[Any],
        input: RunInput,
        *,
        caller: Caller | None = None,
        facts: Mapping[str, Any] | None = None,
        **run_options: Any,
    ) -> RunResult:
        """Like `Runner.run`. To resume a run, pass its `RunState` and the same `caller`."""
        context = self._create_context(caller, facts)
        with _RunScope(context):
            input = await _start_turn(context, input, run_options)
            model = _guard_options(context, run_options)
            try:
                result = await Runner.run(starting_agent, input, **run_options)
            finally:
                await model.close_provider()
        context.run.close()
        setattr(result, _HOLDS_ATTRIBUTE, context.holds)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: RunInput, **options: Any) -> RunResult:
        """Like `run`, outside an event loop. As in the SDK, a thread reuses its loop."""
        try:
            loop = asyncio.get_event_loop_policy().get_event_loop()
        except RuntimeError:
            loop = None
        if loop is None or loop.is_closed():
            loop = asyncio.new_event_loop()
            asyncio.set_event_loop(loop)
        if loop.is_running():
            raise RuntimeError("`run_sync` cannot be called in an event loop; await `run` instead")
        return loop.run_until_complete(self.run(starting_agent, input, **options))

    async def run_streamed(
        self,
        starting_agent: Agent[Any],
        input: RunInput,
        *,
        caller: Caller | None = None,
        facts: Mapping[str, Any] | None = None,
        **run_options: Any,
    ) -> RunResultStreaming:
        """Like `Runner.run_streamed`, but awaited, since the input is checked before the run."""
        context = self._create_context(caller, facts)
        with _RunScope(context):
            input = await _start_turn(context, input, run_options)
            model = _guard_options(context, run_options)
            result = Runner.run_streamed(starting_agent, input, **run_options)
        result._ensure_model_provider_cleanup_on_completion(model.close_provider)
        setattr(result, _HOLDS_ATTRIBUTE, context.holds)
        assert result.run_loop_task is not None
        result.run_loop_task.add_done_callback(
            lambda task: context.run.close(
                asyncio.CancelledError() if task.cancelled() else task.exception()
            )
        )
        return result

    def _create_context(self, caller: Caller | None, facts: Mapping[str, Any] | None) -> RunContext:
        return RunContext(AgentRun(self._guard, caller, facts, self._options))


def get_holds(result: RunResultBase) -> dict[str, Decision[dict[str, Any]]]:
    """Returns the decision on each held call of a guarded run, by the call's id."""
    return dict(getattr(result, _HOLDS_ATTRIBUTE))


class _RunScope:
    """Makes `context` current, and closes its run after an exception."""

    def __init__(self, context: RunContext) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._context_token = current_context.set(self._context)
        self._nested_token = is_nested.set(False)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        is_nested.reset(self._nested_token)
        current_context.reset(self._context_token)
        if error is not None:
            self._context.run.close(error)


@functools.cache
def _install_hooks() -> None:
    """They have no effect outside a guarded run."""
    install_tool_hook()
    wrap_method(AgentRunner, "run", _dispatch_run)
    wrap_method(AgentRunner, "run_streamed", _dispatch_streamed_run)


def _find_outer_context(options: dict[str, Any]) -> RunContext | None:
    """Returns the guarded run in which a guardrail, a hook or a tool starts a plain `Runner`.

    That run would send its provider the real values of pseudonyms.
    """
    is_guarded = isinstance(getattr(options.get("run_config"), "model", None), GuardedModel)
    return None if is_guarded else current_context.get()


def _dispatch_run(run: Any, /, *arguments: Any, **options: Any) -> Any:
    context = _find_outer_context(options)
    if context is None:
        return run(*arguments, **options)

    async def run_nested() -> Any:
        _reject_provider_state(options)
        model = _guard_options(context, options)
        try:
            with set_variable(is_nested, True), set_variable(current_agent, None):
                return await run(*arguments, **options)
        finally:
            await model.close_provider()

    return run_nested()


def _dispatch_streamed_run(run: Any, /, *arguments: Any, **options: Any) -> Any:
    context = _find_outer_context(options)
    if context is None:
        return run(*arguments, **options)
    _reject_provider_state(options)
    model = _guard_options(context, options)
    with set_variable(is_nested, True):
        result = run(*arguments, **options)
    result._ensure_model_provider_cleanup_on_completion(model.close_provider)
    return result


def _reject_provider_state(options: dict[str, Any]) -> None:
    for name in ("previous_response_id", "auto_previous_response_id", "conversation_id"):
        if options.get(name):
            raise create_provider_state_error(name)
    session = options.get("session")
    if session is not None and (
        isinstance(session, OpenAIConversationsSession)
        or is_openai_responses_compaction_aware_session(session)
    ):
        raise create_provider_state_error(type(session).__name__)


async def _start_turn(context: RunContext, input: RunInput, options: dict[str, Any]) -> RunInput:
    """Returns `input` with the policies' edits, so that no part of the SDK sees the original."""
    _reject_provider_state(options)
    rewrite = InputRewriter(keeps_unread=context.run.allows_unread)
    if isinstance(input, RunState):
        pending_items: list[Any] = await context.run.check_input(
            rewrite, _prepare_resumption(input), convert_input(input._pending_input)
        )
        input._pending_input = pending_items
        for interruption in input.get_interruptions():
            await _apply_operator_decision(context, input, interruption)
        return input
    session = options.get("session")
    history = convert_input(await session.get_items()) if session is not None else []
    items = convert_input(input)
    edited_items: list[Any] = await context.run.check_input(rewrite, history, items)
    if edited_items is items:
        return input
    return edited_items[0]["content"] if isinstance(input, str) else edited_items


def _prepare_resumption(state: RunState[Any, Any]) -> list[Any]:
    """Guards the tools that `state` has resolved, and returns its history."""
    if response := state._last_processed_response:
        for function in response.functions:
            function.function_tool = guard_tool(function.function_tool)
    items = [item for item in state._generated_items if item.type != "tool_approval_item"]
    return convert_input(state._original_input) + [item.to_input_item() for item in items]


async def _apply_operator_decision(
    context: RunContext, state: RunState[Any, Any], interruption: ToolApprovalItem
) -> None:
    """Lets the SDK invoke a held call that was decided in Varco. That decision then applies."""
    call_id = interruption.call_id or ""
    tool_name = qualify_name(interruption.tool_namespace, interruption.name or "")
    arguments = parse_function_tool_arguments(interruption.arguments) or {}
    hold = await context.run.find_hold(ToolCall(call_id, tool_name, arguments))
    if hold is None:
        return
    if hold.is_pending:
        context.holds[call_id] = hold.decision
        return
    # A call of an agent that runs as a tool belongs to that agent's state.
    owner, item = state._find_nested_approval_state(interruption) or (state, interruption)
    assert owner._context is not None
    if owner._context.get_approval_status(item.name or "", call_id, existing_pending=item) is None:
        tools: list[Any] = await item.agent.get_all_tools(owner._context)
        if not any(tool.qualified_name == tool_name and has_own_approval(tool) for tool in tools):
            state.approve(interruption)


def _guard_options(context: RunContext, options: dict[str, Any]) -> GuardedModel:
    """Replaces the `run_config` of `options`, and returns its model."""
    given_config = options.get("run_config")
    config, owns_provider = _normalize_run_config_for_runner(given_config)
    if config.input_queue is not None:
        raise UnsupportedError(
            "the SDK stores a message of `input_queue` before the policies can check it; send it "
            "in a new run, or with `RunState.add_input`"
        )
    if config is given_config:
        config = copy_fields(config)
    config.model = model = GuardedModel(context, config, owns_provider)
    config.call_model_input_filter = model.filter_input
    # The SDK's traces go to the provider, and would have the values behind the pseudonyms.
    config.trace_include_sensitive_data = False
    options["run_config"] = config
    return model
