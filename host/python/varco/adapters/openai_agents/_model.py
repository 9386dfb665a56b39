"""Puts the input and output layers around each model call of a run."""

import copy
import functools
import inspect
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Handoff, Model, ModelResponse, ModelSettings, RunConfig
from agents.models import get_default_model_settings
from agents.run_config import CallModelData
from agents.run_internal.model_provider_lifecycle import _close_runner_owned_model_provider
from agents.util._approvals import parse_function_tool_arguments

from ...errors import UnsupportedError
from .._run import TextStream, ToolCall, create_provider_state_error
from ._budget import get_model_name, reserve_budget, settle_response, settle_stream
from ._context import RunContext, current_agent, is_nested
from ._items import InputRewriter, Item, rewrite_output
from ._streaming import StreamFilter
from ._tools import is_guarded

_PARAMETER_NAMES = list(inspect.signature(Model.get_response).parameters)[1:]
# These refer to content at the provider, which the policies have not read.
_PROVIDER_STATE_PARAMETERS = ("previous_response_id", "conversation_id", "prompt")


class GuardedModel(Model):
    """The model of every agent in one run. It calls the model that `config` or the agent selects."""

    def __init__(self, context: RunContext, config: RunConfig, owns_provider: bool) -> None:
        self._context = context
        self._selection = config.model
        self._input_filter = config.call_model_input_filter
        self._provider = config.model_provider
        self._owns_provider = owns_provider
        self._models: dict[object, Model] = {}

    def filter_input(self, data: CallModelData[Any]) -> Any:
        """The run's `call_model_input_filter`. It is the only hook that names the calling agent."""
        current_agent.set(data.agent)
        return data.model_data if self._input_filter is None else self._input_filter(data)

    def _get_selection(self) -> Any:
        return current_agent.get().model if self._selection is None else self._selection

    def _get_model(self) -> Model:
        selection = self._get_selection()
        is_name = _is_name(selection)
        key = selection if is_name else id(selection)
        if key not in self._models:
            self._models[key] = self._provider.get_model(selection) if is_name else selection
        return self._models[key]

    async def close_provider(self) -> None:
        """The SDK closes the provider that it creates only if it is given no `RunConfig`."""
        if self._owns_provider and any(map(_is_name, self._models)):
            await _close_runner_owned_model_provider(self._provider)

    async def get_response(self, *arguments: Any, **keywords: Any) -> ModelResponse:
        model = self._get_model()
        request = await self._prepare_request(arguments, keywords)
        with self._context.run.begin_model_call() as call:
            if self._context.run.is_metered(name := get_model_name(model)):
                await reserve_budget(call, name, request, is_streamed=False)
            response = await model.get_response(**request)
            if call.is_reserved:
                await settle_response(call, response)
        items = await self._check_items(request, response.output, None)
        if items is not response.output:
            response = copy.copy(response)
            response.output = items
        return response

    async def stream_response(self, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        model = self._get_model()
        request = await self._prepare_request(arguments, keywords)
        can_stream = not (_expects_json(request) or is_nested.get())
        text_stream = TextStream(self._context.run) if can_stream else None
        stream_filter = StreamFilter(text_stream, functools.partial(self._check_items, request))
        with self._context.run.begin_model_call() as call:
            if self._context.run.is_metered(name := get_model_name(model)):
                await reserve_budget(call, name, request, is_streamed=True)
            source: Any = model.stream_response(**request)
            async with aclosing(source):
                events = settle_stream(call, source) if call.is_reserved else source
                async for event in stream_filter.filter_events(events):
                    yield event

    async def _prepare_request(
        self, arguments: tuple[Any, ...], request: dict[str, Any]
    ) -> dict[str, Any]:
        if arguments:
            request.update(zip(_PARAMETER_NAMES, arguments, strict=False))
        for name in _PROVIDER_STATE_PARAMETERS:
            if request.get(name) is not None:
                raise create_provider_state_error(name)
        if not all(map(is_guarded, request["tools"])):
            raise UnsupportedError("an agent's `get_all_tools` returns tools that are not guarded")
        items = convert_input(request["input"])
        if instructions := request["system_instructions"]:
            items.insert(0, {"role": "system", "content": instructions})
        run = self._context.run
        rewrite = InputRewriter(keeps_unread=run.allows_unread, is_relayed=is_nested.get())
        items = await run.review_request(rewrite, items)
        if instructions:
            request["system_instructions"] = items.pop(0)["content"]
        request["input"] = items
        if _is_name(self._get_selection()):
            request["model_settings"] = self._add_default_settings(request)
        return request

    def _add_default_settings(self, request: dict[str, Any]) -> ModelSettings:
        """The SDK applies a named model's defaults only if it resolves the name itself."""
        settings: ModelSettings = request["model_settings"]
        name = self._get_selection()
        if not current_agent.get()._uses_implicit_model_settings():
            return settings
        model = self._get_model()
        defaults = model.get_default_model_settings() or get_default_model_settings(name)
        implicit_fields = {
            field
            for field in ("reasoning", "verbosity")
            if getattr(settings, field) is None and getattr(defaults, field) is not None
        }
        return model._get_request_settings(
            defaults.resolve(settings),
            prompt=None,
            has_tools=bool(request["tools"] or request["handoffs"]),
            implicit_fields=implicit_fields,
        )

    async def _check_items(
        self, request: dict[str, Any], items: list[Any], stream: TextStream | None
    ) -> list[Any]:
        items = await self._context.run.check_response(
            rewrite_output,
            items,
            stream=stream,
            expects_json=_expects_json(request),
            is_relayed=is_nested.get(),
        )
        for index, item in enumerate(items):
            if item.type == "function_call":
                prepared_item = await self._prepare_call(item, request["handoffs"])
                if prepared_item is not item:
                    items = [*items[:index], prepared_item, *items[index + 1 :]]
        return items

    async def _prepare_call(self, item: Any, handoffs: list[Handoff[Any, Any]]) -> Any:
        """Checks a handoff, which has no other hook. Gives every call a JSON object."""
        context = self._context
        context.invalid_call_ids.discard(item.call_id)
        arguments = parse_function_tool_arguments(item.arguments)
        if arguments is None:
            # The SDK would ask for the approval of such a call.
            if item.arguments.strip():
                context.invalid_call_ids.add(item.call_id)
            arguments = {}
            item = item.model_copy(update={"arguments": "{}"})
        if handoffs and any(handoff.tool_name == item.name for handoff in handoffs):
            call = ToolCall(item.call_id, item.name, arguments, can_pause=False)
            edited_arguments = (await context.run.check_call(call)).require()
            await context.run.end_call(item.call_id, has_run=True)
            if edited_arguments != arguments:
                item = item.model_copy(update={"arguments": json.dumps(edited_arguments)})
        return item

    def get_retry_advice(self, request: Any) -> Any:
        return self._get_model().get_retry_advice(request)

    def get_live_input_mode(self) -> Any:
        # Steering would cancel a call whose checks have already been recorded.
        return "queue"

    def _supports_default_prompt_cache_key(self) -> bool:
        supports_key = getattr(self._get_model(), "_supports_default_prompt_cache_key", None)
        return bool(supports_key and supports_key())

    async def _cleanup_on_run_end(self, owner: object) -> None:
        for model in self._models.values():
            await model._cleanup_on_run_end(owner)


def _is_name(selection: object) -> bool:
    """Returns whether the provider must resolve `selection`. `None` names its default model."""
    return selection is None or isinstance(selection, str)


def convert_input(model_input: str | list[Any]) -> list[Item]:
    if isinstance(model_input, str):
        return [{"role": "user", "content": model_input}]
    return [
        item if isinstance(item, dict) else item.model_dump(exclude_unset=True)
        for item in model_input
    ]


def _expects_json(request: dict[str, Any]) -> bool:
    schema = request["output_schema"]
    return schema is not None and not schema.is_plain_text()
