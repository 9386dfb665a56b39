"""Puts the input and output layers around each model request."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import fields, replace
from datetime import datetime
from functools import partial
from typing import Any

from pydantic_ai import messages as types
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.usage import RequestUsage

from ...errors import UnsupportedError
from .._budget import ModelCall, RequestBounds, TokenUsage
from .._parts import Edit, list_parts
from .._run import AgentRun, TextStream, create_provider_state_error
from ._messages import MessageRewriter, ResponseRewriter, rewrite_text_part

CheckParts = Callable[[list[Any], TextStream | None], Awaitable[list[Any]]]
Request = tuple[list[Any], Any, ModelRequestParameters]

_PROVIDER_STATE_SUFFIXES = ("_previous_response_id", "_conversation_id", "_cached_content")


class GuardedModel(WrapperModel):
    def __init__(
        self, wrapped: Model, run: AgentRun, rewrite: MessageRewriter, *, is_auxiliary: bool = False
    ) -> None:
        """With `is_auxiliary`, the reply is for a hook of the run, and not for the user."""
        super().__init__(wrapped)
        self._is_auxiliary = is_auxiliary
        self._run = run
        self._rewrite = rewrite

    async def request(
        self,
        messages: list[Any],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
    ) -> types.ModelResponse:
        request = await self._prepare_request(messages, model_settings, model_request_parameters)
        with self._run.begin_model_call() as call:
            response = await self.wrapped.request(*await self._reserve_budget(call, request))
            await _settle_response(call, response)
        parts = await self._check_parts(model_request_parameters, list(response.parts), None)
        return _replace_parts(response, parts)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[Any],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse]:
        parameters = model_request_parameters
        request = await self._prepare_request(messages, model_settings, parameters)
        can_stream = not (_expects_json(parameters) or self._is_auxiliary)
        text_stream = TextStream(self._run) if can_stream else None
        check_parts = partial(self._check_parts, parameters)
        with self._run.begin_model_call() as call:
            request = await self._reserve_budget(call, request)
            async with self.wrapped.request_stream(*request, run_context) as stream:
                yield GuardedStream(stream, call, text_stream, check_parts)

    async def count_tokens(
        self,
        messages: list[Any],
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        request = await self._prepare_request(messages, model_settings, model_request_parameters)
        return await self.wrapped.count_tokens(*request)

    async def _prepare_request(
        self, messages: list[Any], settings: Any, parameters: ModelRequestParameters
    ) -> Request:
        for name, value in {**(self.wrapped.settings or {}), **(settings or {})}.items():
            if value and name.endswith(_PROVIDER_STATE_SUFFIXES):
                raise create_provider_state_error(name)
        if parameters.native_tools:
            raise UnsupportedError(
                "the policies cannot check the calls of a tool that the provider runs"
            )
        review = partial(self._run.review_request, is_auxiliary=self._is_auxiliary)
        if parameters.instruction_parts:
            parts = await review(_rewrite_instructions, parameters.instruction_parts)
            parameters = replace(parameters, instruction_parts=parts)
        return await review(self._rewrite, messages), settings, parameters

    async def _reserve_budget(self, call: ModelCall, request: Request) -> Request:
        """Returns `request` with the output limit that the budget affords."""
        if not self._run.is_metered(self.model_name):
            return request
        messages, settings, parameters = request
        parts = list_parts(self._rewrite, messages)
        parts += list_parts(_rewrite_instructions, parameters.instruction_parts or [])
        definitions: list[Any] = [
            (tool.name, tool.description, tool.parameters_json_schema)
            for tool in [*parameters.function_tools, *parameters.output_tools]
        ]
        if parameters.output_object is not None:
            definitions.append(parameters.output_object.json_schema)
        max_tokens = {**(self.wrapped.settings or {}), **(settings or {})}.get("max_tokens")
        bounds = RequestBounds(
            self.model_name, parts, list(map(json.dumps, definitions)), max_tokens
        )
        if limit := await call.reserve_budget(bounds):
            settings = {**(settings or {}), "max_tokens": limit}
        return messages, settings, parameters

    async def _check_parts(
        self, parameters: ModelRequestParameters, parts: list[Any], stream: TextStream | None
    ) -> list[Any]:
        rewrite = ResponseRewriter(
            keeps_unread=self._run.allows_unread,
            output_tools={tool.name for tool in parameters.output_tools},
        )
        expects_json = _expects_json(parameters)
        return await self._run.check_response(
            rewrite, parts, stream=stream, expects_json=expects_json, is_relayed=self._is_auxiliary
        )


class GuardedStream(StreamedResponse):
    """Releases the first text part as it passes, and every other part once it is checked whole."""

    def __init__(
        self,
        source: StreamedResponse,
        call: ModelCall,
        text_stream: TextStream | None,
        check_parts: CheckParts,
    ) -> None:
        super().__init__(source.model_request_parameters)
        self._source = source
        self._call = call
        self._text_stream = text_stream
        self._check_parts = check_parts
        self._is_edited = False

    async def _get_event_iterator(self) -> AsyncIterator[types.ModelResponseStreamEvent]:
        text_index = None
        checked_count = 0
        async for event in self._source:
            delta = _get_text_delta(event)
            if delta is None or self._text_stream is None:
                continue
            if text_index is None:
                text_index = event.index  # type: ignore[union-attr]
                # Thinking must stay before the text. It is complete once the text starts.
                leading_parts = self._list_leading_parts()
                if leading_parts is None:
                    self._text_stream = None
                    continue
                checked_count = len(leading_parts)
                for part in await self._check_parts(leading_parts, None):
                    yield self._parts_manager.handle_part(vendor_part_id=None, part=part)
            if event.index == text_index and (text := await self._text_stream.push(delta)):  # type: ignore[union-attr]
                for released_event in self._release_text(text):
                    yield released_event
        response = self._source.get()
        await _settle_response(self._call, response)
        remaining_parts = list(response.parts[checked_count:])
        parts = await self._check_parts(remaining_parts, self._text_stream)
        self._is_edited = parts != remaining_parts
        self._copy_metadata()
        if self._text_stream and (length := self._text_stream.released_length):
            first_part = parts.pop(0)
            for released_event in self._release_text(first_part.content[length:], first_part):
                yield released_event
        for part in parts:
            yield self._parts_manager.handle_part(vendor_part_id=None, part=part)

    def _list_leading_parts(self) -> list[Any] | None:
        """Returns the parts before the first text, or `None` if one of them may be incomplete."""
        parts = list(self._source.get().parts)
        count = next(index for index, part in enumerate(parts) if isinstance(part, types.TextPart))
        is_thinking = all(isinstance(part, types.ThinkingPart) for part in parts[:count])
        return parts[:count] if is_thinking else None

    def _release_text(self, text: str, checked_part: types.TextPart | None = None) -> Iterator[Any]:
        names = ("id", "provider_name", "provider_details", "citations") if checked_part else ()
        metadata = {name: getattr(checked_part, name) for name in names}
        if text or any(metadata.values()):
            yield from self._parts_manager.handle_text_delta(
                vendor_part_id="text", content=text, **metadata
            )

    def _copy_metadata(self) -> None:
        """Copies the response's id, finish reason and other public fields."""
        for field in fields(StreamedResponse):
            if not field.name.startswith("_") and field.name != "final_result_event":
                setattr(self, field.name, getattr(self._source, field.name))
        if self._is_edited:
            self.provider_details = _omit_logprobs(self.provider_details)

    async def close_stream(self) -> None:
        await self._source.cancel()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        return self._source.get_stream_cancel_errors()

    @property
    def usage(self) -> RequestUsage:
        return self._source.usage

    @property
    def model_name(self) -> str:
        return self._source.model_name

    @property
    def provider_name(self) -> str | None:
        return self._source.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._source.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._source.timestamp


async def _settle_response(call: ModelCall, response: types.ModelResponse) -> None:
    usage = response.usage
    tokens = TokenUsage(
        usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    )
    await call.settle_usage(tokens, [tool_call.tool_name for tool_call in response.tool_calls])


def _get_text_delta(event: Any) -> str | None:
    if isinstance(event, types.PartStartEvent) and isinstance(event.part, types.TextPart):
        return event.part.content
    if isinstance(event, types.PartDeltaEvent) and isinstance(event.delta, types.TextPartDelta):
        return event.delta.content_delta
    return None


def _rewrite_instructions(parts: list[Any], edit: Edit) -> list[Any]:
    return [rewrite_text_part(part, "system", edit) for part in parts]


def _replace_parts(response: types.ModelResponse, parts: list[Any]) -> types.ModelResponse:
    if parts == list(response.parts):
        return response
    return replace(
        response, parts=parts, provider_details=_omit_logprobs(response.provider_details)
    )


def _omit_logprobs(details: dict[str, Any] | None) -> dict[str, Any] | None:
    """Log probabilities repeat the unedited text."""
    return details and {key: value for key, value in details.items() if key != "logprobs"}


def _expects_json(parameters: ModelRequestParameters) -> bool:
    return (
        parameters.output_object is not None
        or not parameters.allow_text_output
        or bool(parameters.output_tools)
    )
