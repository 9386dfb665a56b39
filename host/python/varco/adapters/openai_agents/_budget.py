"""Maps the SDK's requests and usage to budget reservations."""

import dataclasses
import json
from collections.abc import AsyncIterator
from typing import Any

from agents import Model

from .._budget import ModelCall, RequestBounds, TokenUsage
from .._parts import Part, list_parts
from ._items import InputRewriter


def get_model_name(model: Model) -> str:
    """Returns the name under which `[prices]` lists `model`."""
    name = getattr(model, "model", None)
    return name if isinstance(name, str) else type(model).__name__


async def reserve_budget(
    call: ModelCall, model_name: str, request: dict[str, Any], *, is_streamed: bool
) -> None:
    """Changes the `model_settings` of `request`, so that its cost is bounded and reported."""
    parts = list_parts(InputRewriter(keeps_unread=True), request["input"])
    parts.append(Part("system", [request["system_instructions"] or ""]))
    definitions: list[Any] = [
        (tool.name, tool.description, tool.params_json_schema) for tool in request["tools"]
    ]
    for handoff in request["handoffs"]:
        definitions.append((handoff.tool_name, handoff.tool_description, handoff.input_json_schema))
    if (schema := request["output_schema"]) is not None and not schema.is_plain_text():
        definitions.append(schema.json_schema())
    settings = request["model_settings"]
    bounds = RequestBounds(
        model_name, parts, list(map(json.dumps, definitions)), settings.max_tokens
    )
    if limit := await call.reserve_budget(bounds):
        settings = dataclasses.replace(settings, max_tokens=limit)
    if is_streamed and settings.include_usage is None:
        settings = dataclasses.replace(settings, include_usage=True)
    request["model_settings"] = settings


async def settle_response(call: ModelCall, response: Any) -> None:
    """`response` is a `ModelResponse`, or a response of the Responses API."""
    usage = response.usage
    details = usage.input_tokens_details
    tokens = TokenUsage(
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        getattr(details, "cached_tokens", None) or 0,
        getattr(details, "cache_write_tokens", None) or 0,
    )
    tool_names = [item.name for item in response.output or () if item.type == "function_call"]
    await call.settle_usage(tokens, tool_names)


async def settle_stream(call: ModelCall, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
    """Yields `events`, and charges the usage of the one that ends the response."""
    async for event in events:
        is_last = event.type in ("response.completed", "response.incomplete", "response.failed")
        if is_last and event.response.usage is not None:
            await settle_response(call, event.response)
        yield event
