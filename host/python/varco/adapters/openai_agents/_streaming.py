"""Filters the events of a streamed response."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from openai.types import responses

from .._run import TextStream
from ._items import get_block_text

CheckItems = Callable[[list[Any], TextStream | None], Awaitable[list[Any]]]


class StreamFilter:
    """Releases the first text block as it passes, and every other item once it is checked whole.

    It generates each event that has content, so that none of the provider's copies of the text,
    such as log probabilities, can bypass the policies.
    """

    def __init__(self, text_stream: TextStream | None, check_items: CheckItems) -> None:
        self._text_stream = text_stream
        self._check_items = check_items
        self._sequence_numbers = itertools.count()
        self._done_items: list[Any] = []
        self._checked_items: list[Any] = []
        self._message: Any = None
        self._is_message_open = False

    async def filter_events(self, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for event in events:
            for released_event in await self._filter_event(event):
                released_event.sequence_number = next(self._sequence_numbers)
                yield released_event

    async def _filter_event(self, event: Any) -> list[Any]:
        match event.type:
            case "response.output_item.added" if event.item.type == "message":
                return await self._start_message(event)
            case "response.output_item.done":
                self._done_items.append(event.item)
            case "response.output_text.delta":
                return await self._push_text(event)
            case "response.completed":
                released_events = await self._release_items(
                    event.response.output or self._done_items
                )
                return [*released_events, _replace_output(event, self._checked_items)]
            case "error" | "response.error":
                return [event]
            case _ if hasattr(event, "response"):
                return [_replace_output(event, [])]
        return []

    async def _start_message(self, event: Any) -> list[Any]:
        """A message is streamed only if it is the first, and every earlier item is complete."""
        is_first = self._message is None and all(
            item.type != "message" for item in self._done_items
        )
        if not (self._text_stream and is_first and event.output_index == len(self._done_items)):
            return []
        released_events = await self._release_items(self._done_items)
        self._message = event.item
        return released_events

    async def _push_text(self, event: Any) -> list[Any]:
        index = len(self._checked_items)
        is_streamed = self._message is not None and event.output_index == index
        if not (self._text_stream and is_streamed and event.content_index == 0):
            return []
        text = await self._text_stream.push(event.delta)
        if not text:
            return []
        events = []
        if not self._is_message_open:
            self._is_message_open = True
            events += [
                _open_item(index, self._message),
                _open_block(index, self._message, 0, "output_text"),
            ]
        return [*events, _create_text_delta(index, self._message, 0, text)]

    async def _release_items(self, items: list[Any]) -> list[Any]:
        """Checks those of `items` that are not yet released."""
        new_items = items[len(self._checked_items) :]
        stream = self._text_stream if self._message is not None else None
        events: list[Any] = []
        for item in await self._check_items(new_items, stream) if new_items else ():
            released_length = stream.released_length if stream and self._is_message_open else 0
            events += _create_item_events(len(self._checked_items), item, released_length)
            self._checked_items.append(item)
            self._is_message_open = False
        return events


def _replace_output(event: Any, items: list[Any]) -> Any:
    return event.model_copy(
        update={"response": event.response.model_copy(update={"output": items})}
    )


def _create_item_events(index: int, item: Any, released_length: int) -> Iterator[Any]:
    """If `released_length` is not 0, the item and its first block are already open."""
    if not released_length:
        yield _open_item(index, item)
    if item.type == "message":
        for block_index, block in enumerate(item.content):
            offset = released_length if block_index == 0 else 0
            yield from _create_block_events(index, item, block_index, block, offset)
    elif item.type == "function_call":
        yield responses.ResponseFunctionCallArgumentsDeltaEvent.model_construct(
            type="response.function_call_arguments.delta",
            item_id=item.id or "",
            output_index=index,
            delta=item.arguments,
        )
    yield responses.ResponseOutputItemDoneEvent.model_construct(
        type="response.output_item.done", output_index=index, item=item
    )


def _create_block_events(
    index: int, item: Any, block_index: int, block: Any, offset: int
) -> Iterator[Any]:
    position = _get_position(index, item, block_index)
    text = get_block_text(block)
    if not offset:
        yield _open_block(index, item, block_index, block.type)
    if block.type == "refusal":
        yield responses.ResponseRefusalDeltaEvent.model_construct(
            type="response.refusal.delta", delta=text, **position
        )
    else:
        if text[offset:]:
            yield _create_text_delta(index, item, block_index, text[offset:])
        yield responses.ResponseTextDoneEvent.model_construct(
            type="response.output_text.done", text=text, logprobs=[], **position
        )
    yield responses.ResponseContentPartDoneEvent.model_construct(
        type="response.content_part.done", part=block, **position
    )


def _get_position(index: int, item: Any, block_index: int) -> dict[str, Any]:
    return {"item_id": item.id, "output_index": index, "content_index": block_index}


def _open_item(index: int, item: Any) -> Any:
    empty_fields = {"message": {"content": []}, "function_call": {"arguments": ""}}
    return responses.ResponseOutputItemAddedEvent.model_construct(
        type="response.output_item.added",
        output_index=index,
        item=item.model_copy(update=empty_fields.get(item.type)),
    )


def _open_block(index: int, item: Any, block_index: int, block_type: str) -> Any:
    block: Any = responses.ResponseOutputText(type="output_text", text="", annotations=[])
    if block_type == "refusal":
        block = responses.ResponseOutputRefusal(type="refusal", refusal="")
    return responses.ResponseContentPartAddedEvent.model_construct(
        type="response.content_part.added", part=block, **_get_position(index, item, block_index)
    )


def _create_text_delta(index: int, item: Any, block_index: int, text: str) -> Any:
    position = _get_position(index, item, block_index)
    return responses.ResponseTextDeltaEvent.model_construct(
        type="response.output_text.delta", delta=text, logprobs=[], **position
    )
