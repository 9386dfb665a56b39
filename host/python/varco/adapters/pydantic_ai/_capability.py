"""The agent capability."""

import copy
import json
from dataclasses import replace
from typing import Any, Self, Unpack

from pydantic_ai import ApprovalRequired, ModelRetry, RunContext, ToolDefinition, UserPromptNode
from pydantic_ai import messages as types
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import CallDeferred, ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.models import Model
from pydantic_core import to_jsonable_python

from ...errors import UnsupportedError
from ...guard import Guard
from .._interception import set_variable
from .._options import AgentOptions
from .._parts import Part, apply_edits, list_parts
from .._run import AgentRun, RunFactory, ToolCall
from ._auxiliary import InnermostCapability, current_run, install_agent_hook
from ._messages import (
    MessageRewriter,
    create_result,
    create_result_part,
    create_user_part,
    replace_user_content,
    split_content,
)
from ._model import GuardedModel


class VarcoCapability(InnermostCapability):
    """Applies the four layers to an agent.

    `caller` and `facts` are values, or functions of the `RunContext`. A message or a reply that does
    not pass raises `varco.Blocked` or `varco.Held`. A blocked tool call gets the block message as
    its result. A held one ends the run with `DeferredToolRequests`, if that is an output type.
    """

    _run: AgentRun

    def __init__(self, guard: Guard, **options: Unpack[AgentOptions[RunContext[Any]]]) -> None:
        self._run_factory = RunFactory(guard, options)
        self._prompts: list[Part] = []
        self._edited_prompt: Any = None
        install_agent_hook()

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        if ctx.realtime:
            raise UnsupportedError("the policies cannot check a realtime session")
        return copy.copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        _reject_compaction(ctx)
        self._run = self._run_factory.create_run(ctx)
        try:
            await self._start_turn(ctx)
            with set_variable(current_run, self._run):
                result = await handler()
        except BaseException as error:
            self._run.close(error)
            raise
        self._run.close()
        return result

    async def _start_turn(self, ctx: RunContext[Any]) -> None:
        """Edits the user's messages before a history processor or a trace receives them."""
        keeps_unread = self._run.allows_unread
        rewrite = MessageRewriter(keeps_unread=keeps_unread, is_strict=False)
        parts = list_parts(rewrite, ctx.messages)
        history_length = len(parts)
        if ctx.prompt is not None:
            parts.append(create_user_part(ctx.prompt))
        elif parts and parts[-1].role == "relayed":
            parts[-1] = parts[-1]._replace(role="user")
        edits = await self._run.start_turn(parts)
        ctx.messages[:] = apply_edits(rewrite, ctx.messages, edits[:history_length])
        if ctx.prompt is not None and edits[-1] is not None:
            self._edited_prompt = replace_user_content(ctx.prompt, edits[-1], keeps_unread)
        self._prompts = [
            part if text is None else part._replace(texts=[text])
            for part, text in zip(parts, edits, strict=True)
            if part.role == "user"
        ]

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, UserPromptNode) and self._edited_prompt is not None:
            node.user_prompt = self._edited_prompt
        return node

    def get_wrapper_model(self, model: Model) -> Model:
        rewrite = MessageRewriter(keeps_unread=self._run.allows_unread, prompts=self._prompts)
        return GuardedModel(model, self._run, rewrite)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        definitions = [await self._review_definition(definition) for definition in tool_defs]
        return [definition for definition in definitions if definition is not None]

    async def _review_definition(self, definition: ToolDefinition) -> ToolDefinition | None:
        if definition.kind == "external":
            raise UnsupportedError(
                f"the external tool `{definition.name}` runs outside the agent, so the policies "
                "cannot check its calls"
            )
        is_mcp_tool = {"meta", "annotations"} <= (definition.metadata or {}).keys()
        if not is_mcp_tool:
            return definition
        reviewed = await self._run.review_tool(
            definition.toolset_id or "pydantic-ai",
            definition.name,
            definition.description,
            definition.parameters_json_schema,
        )
        if reviewed is None:
            return None
        return replace(definition, description=reviewed[0], parameters_json_schema=reviewed[1])

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: types.ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        """Checks the tool's errors. Every other hook of the call runs within `handler`."""
        try:
            with set_variable(current_run, None):
                return await handler(args)
        except (ApprovalRequired, CallDeferred) as deferral:
            await self._run.end_call(call.tool_call_id, has_run=isinstance(deferral, CallDeferred))
            raise
        except (ToolRetryError, ToolFailedError, ModelRetry, ToolFailed) as error:
            edited_error = await self._check_error(call, error)
            if edited_error is None:
                raise
        except Exception:
            await self._run.set_call_failed(call.tool_call_id)
            raise
        raise edited_error

    async def _check_error(self, call: types.ToolCallPart, error: Any) -> Exception | None:
        """Returns a replacement for `error`, whose message becomes the result, if it is edited."""
        is_converted = isinstance(error, ToolRetryError | ToolFailedError)
        result: Any
        if is_converted:
            result = error.tool_retry if isinstance(error, ToolRetryError) else error.tool_failed
        else:
            result = types.ToolReturnPart(call.tool_name, error.message, call.tool_call_id)
        text = await self._run.check_result(create_result_part(result), failed=True)
        if text is None:
            return None
        edited_error: Exception = type(error)(
            replace(result, content=text) if is_converted else text
        )
        return edited_error

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: types.ToolCallPart, args: dict[str, Any], **_: Any
    ) -> Any:
        """It follows the same hook of every other capability, which may have changed `args`."""
        arguments = call.args_as_dict()
        if args != _validate_arguments(ctx, call.tool_name, arguments):
            arguments = to_jsonable_python(args)
        decision = await self._run.check_call(
            ToolCall(call.tool_call_id, call.tool_name, arguments, ctx.tool_call_approved)
        )
        if decision.outcome == "hold":
            raise ApprovalRequired(
                {"approval_id": decision.approval_id, "message": decision.message}
            )
        if not decision.passed:
            raise ToolFailed(decision.message or "")
        if decision.content == arguments:
            return args
        return _validate_arguments(ctx, call.tool_name, decision.require())

    async def after_tool_execute(
        self, ctx: RunContext[Any], *, call: types.ToolCallPart, result: Any, **_: Any
    ) -> Any:
        """It precedes the same hook of every other capability."""
        is_wrapped = isinstance(result, types.ToolReturn)
        value = result.return_value if is_wrapped else result
        result_part = types.ToolReturnPart(call.tool_name, value, call.tool_call_id)
        part = create_result_part(result_part)
        texts, files = split_content(result.content or () if is_wrapped else ())
        text = await self._run.check_result(
            part._replace(
                texts=[*part.texts, *texts],
                unread_kinds=[*part.unread_kinds, *(file.kind for file in files)],
            )
        )
        if text is None:
            return result
        files = [*result_part.files, *files] if self._run.allows_unread else []
        value = create_result(text, value, files)
        return replace(result, return_value=value, content=None) if is_wrapped else value


def _validate_arguments(ctx: RunContext[Any], tool: str, arguments: dict[str, Any]) -> Any:
    """Converts `arguments` to the types of the tool's parameters."""
    assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
    validator = ctx.tool_manager.tools[tool].args_validator
    return validator.validate_json(json.dumps(arguments), context=ctx.validation_context)


def _reject_compaction(ctx: RunContext[Any]) -> None:
    """Compaction reaches a model without passing the wrapper."""

    def reject_capability(capability: AbstractCapability[Any]) -> None:
        compacts = type(capability).compact_history is not AbstractCapability.compact_history
        if compacts and not capability.is_bundled_default():
            raise UnsupportedError(
                f"`{type(capability).__name__}` may send the history to a model with no check"
            )

    if ctx.root_capability is not None:
        ctx.root_capability.apply(reject_capability)
