"""Puts the output layer between a chat model and LangChain's callbacks."""

import json
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from langchain.agents.factory import _is_openai_compatible_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import _configure_hooks, tracing_v2_callback_var
from langsmith import tracing_context

from .._budget import ModelCall, RequestBounds, TokenUsage
from .._interception import set_variable
from .._parts import list_parts
from .._run import AgentRun, TextStream, run_blocking
from ._context import current_run
from ._messages import MessageRewriter
from ._streaming import StreamFilter

# The names that providers' classes give to the output limit.
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")


class GuardedChatModel(BaseChatModel):
    """Stands in for `original_model` in one model call."""

    original_model: Any
    bound_model: Any
    agent_run: Any
    tool_names: frozenset[str]
    """The agent's tools. Any other tool that is bound carries the structured reply."""
    output_tool_names: frozenset[str] = frozenset()
    expects_json: bool = False
    is_auxiliary: bool
    """Whether the reply is for another middleware, and not for the user."""
    model_name: Any = None
    price_name: str | None
    """The model's name in `[prices]`, or `None` if its calls are not charged."""

    @classmethod
    def from_model(
        cls,
        model: BaseChatModel,
        run: AgentRun,
        tool_names: Collection[str] = (),
        *,
        is_auxiliary: bool = False,
    ) -> Self:
        # The agent selects its strategy for structured output by the name and the profile.
        names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
        name = next(filter(None, names), None)
        price_name = name if isinstance(name, str) else type(model).__name__
        is_metered = run.is_metered(price_name)
        updates: dict[str, Any] = {}
        if callbacks := getattr(model, "callbacks", None):
            updates["callbacks"] = None
        if is_metered and getattr(model, "stream_usage", True) is None:
            updates["stream_usage"] = True
        if updates:
            model = model.model_copy(update=updates)
        return cls(
            original_model=model,
            bound_model=model,
            agent_run=run,
            tool_names=frozenset(tool_names),
            is_auxiliary=is_auxiliary,
            model_name=name,
            price_name=price_name if is_metered else None,
            profile=model.profile,
            callbacks=callbacks,
            cache=False,
        )

    @property
    def _llm_type(self) -> str:
        return str(self.original_model._llm_type)

    def _get_ls_params(self, stop: list[str] | None = None, **options: Any) -> Any:
        return self.original_model._get_ls_params(stop=stop, **options)

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Self:
        model = self.original_model
        has_format = "response_format" in options
        if has_format and _is_openai_compatible_model(model) and not model.use_responses_api:
            # The agent does this only for a model of OpenAI's class.
            options["strict"] = True
        output_tool_names = frozenset(tool.name for tool in tools) - self.tool_names
        return self.model_copy(
            update={
                "bound_model": model.bind_tools(tools, **options),
                "output_tool_names": output_tool_names,
                "expects_json": has_format or bool(output_tool_names),
            }
        )

    async def _reserve_budget(
        self, call: ModelCall, messages: list[Any], options: dict[str, Any]
    ) -> dict[str, Any]:
        """Returns `options` with the output limit that the budget affords."""
        if self.price_name is None:
            return options
        model = self.original_model
        settings = {
            **{field: getattr(model, field) for field in _LIMIT_FIELDS if hasattr(model, field)},
            **(getattr(model, "model_kwargs", None) or {}),
            **getattr(self.bound_model, "kwargs", {}),
            **options,
        }
        fields = [field for field in _LIMIT_FIELDS if field in settings] or ["max_tokens"]
        field = next(filter(settings.get, fields), fields[0])
        definitions = [*settings.get("tools", ()), settings.get("response_format")]
        bounds = RequestBounds(
            self.price_name,
            list_parts(MessageRewriter(keeps_unread=True), messages),
            [
                json.dumps(definition, default=_get_schema)
                for definition in definitions
                if definition
            ],
            settings.get(field),
        )
        limit = await call.reserve_budget(bounds)
        return options if limit is None else {**options, field: limit}

    async def _check_message(
        self, options: dict[str, Any], message: AIMessage, stream: TextStream | None
    ) -> AIMessage:
        run: AgentRun = self.agent_run
        rewrite = MessageRewriter(
            keeps_unread=run.allows_unread, output_tools=self.output_tool_names
        )
        messages: list[AIMessage] = await run.check_response(
            rewrite,
            [message],
            stream=stream,
            expects_json=self._expects_json(options),
            is_relayed=self.is_auxiliary,
        )
        return messages[0]

    def _expects_json(self, options: dict[str, Any]) -> bool:
        return self.expects_json or "response_format" in options

    def _create_filter(self, options: dict[str, Any]) -> StreamFilter:
        can_stream = not (self._expects_json(options) or self.is_auxiliary)
        text_stream = TextStream(self.agent_run) if can_stream else None
        return StreamFilter(text_stream, partial(self._check_message, options))

    async def _finish_call(
        self, call: ModelCall, message: AIMessage, options: dict[str, Any]
    ) -> ChatResult:
        await _settle_message(call, message)
        message = await self._check_message(options, message, None)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> ChatResult:
        with self.agent_run.begin_model_call() as call:
            options = run_blocking(self._reserve_budget(call, messages, options))
            with _hide_from_callbacks():
                message = self.bound_model.invoke(messages, stop=stop, **options)
            return run_blocking(self._finish_call(call, message, options))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> ChatResult:
        with self.agent_run.begin_model_call() as call:
            options = await self._reserve_budget(call, messages, options)
            with _hide_from_callbacks():
                message = await self.bound_model.ainvoke(messages, stop=stop, **options)
            return await self._finish_call(call, message, options)

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> Iterator[ChatGenerationChunk]:
        stream_filter = self._create_filter(options)
        with self.agent_run.begin_model_call() as call:
            options = run_blocking(self._reserve_budget(call, messages, options))
            with _hide_from_callbacks():
                chunks = self.bound_model.stream(messages, stop=stop, **options)
                chunk = next(chunks, None)
            while chunk is not None:
                for released_chunk in run_blocking(stream_filter.filter_chunk(chunk)):
                    yield ChatGenerationChunk(message=released_chunk)
                with _hide_from_callbacks():
                    chunk = next(chunks, None)
            last_chunk = run_blocking(stream_filter.finish_stream(partial(_settle_message, call)))
        yield ChatGenerationChunk(message=last_chunk)

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        stream_filter = self._create_filter(options)
        with self.agent_run.begin_model_call() as call:
            options = await self._reserve_budget(call, messages, options)
            with _hide_from_callbacks():
                chunks = self.bound_model.astream(messages, stop=stop, **options)
                chunk = await anext(chunks, None)
            while chunk is not None:
                for released_chunk in await stream_filter.filter_chunk(chunk):
                    yield ChatGenerationChunk(message=released_chunk)
                with _hide_from_callbacks():
                    chunk = await anext(chunks, None)
            last_chunk = await stream_filter.finish_stream(partial(_settle_message, call))
        yield ChatGenerationChunk(message=last_chunk)


@contextmanager
def _hide_from_callbacks() -> Iterator[None]:
    """Callbacks feed tracers and every stream of a graph, so the original model must have none."""
    config: Any = {**(var_child_runnable_config.get() or {}), "callbacks": None}
    with ExitStack() as stack:
        stack.enter_context(set_variable(var_child_runnable_config, config))
        # LangChain adds the handlers of these variables, and LangSmith's, to every call.
        variables: list[Any] = [tracing_v2_callback_var, *(hook[0] for hook in _configure_hooks)]
        for variable in [current_run, *variables]:
            stack.enter_context(set_variable(variable, None))
        stack.enter_context(tracing_context(enabled=False))
        yield


def _get_schema(value: Any) -> Any:
    """A response format may be a Pydantic class."""
    return value.model_json_schema() if hasattr(value, "model_json_schema") else str(value)


async def _settle_message(call: ModelCall, message: AIMessage) -> None:
    usage: Any = message.usage_metadata or {}
    details = usage.get("input_token_details", {})
    tokens = TokenUsage(
        usage.get("input_tokens", 0),
        usage.get("output_tokens", 0),
        details.get("cache_read") or 0,
        details.get("cache_creation") or 0,
    )
    await call.settle_usage(tokens, [tool_call["name"] for tool_call in message.tool_calls])
