"""Filters the chunks of a streamed response."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import tool_call_chunk

from .._run import TextStream
from ._messages import Block, get_text, is_call_block, list_blocks

CheckMessage = Callable[[AIMessage, TextStream | None], Awaitable[AIMessage]]


class StreamFilter:
    """Releases the first text block as it passes, and the rest once the message is checked whole."""

    def __init__(self, text_stream: TextStream | None, check_message: CheckMessage) -> None:
        self._text_stream = text_stream
        self._check_message = check_message
        self._chunks: list[Any] = []
        self._first_text_block: Block | None = None
        # The blocks before the first text, as the model generated them and as they were released.
        self._received_count = 0
        self._released_count = 0

    async def filter_chunk(self, chunk: AIMessage) -> list[AIMessageChunk]:
        """A model that cannot stream gives one complete message instead of chunks."""
        self._chunks.append(chunk)
        released_blocks: list[Block] = []
        for block in list_blocks(chunk) if isinstance(chunk, AIMessageChunk) else ():
            if self._text_stream is None or not (delta := get_text(block)):
                continue
            if self._first_text_block is None:
                self._first_text_block = block
                released_blocks += await self._release_leading_blocks()
            elif not _is_same_block(block, self._first_text_block):
                continue
            if self._text_stream and (text := await self._text_stream.push(delta)):
                released_blocks.append(self._create_text_block(text))
        content = _create_content(released_blocks)
        # The provider's name selects how LangChain interprets the blocks of each chunk.
        metadata = {
            key: chunk.response_metadata[key]
            for key in chunk.response_metadata.keys() & {"model_provider"}
        }
        return (
            [AIMessageChunk(content=content, id=chunk.id, response_metadata=metadata)]
            if content
            else []
        )

    async def finish_stream(self, settle: Callable[[AIMessage], Awaitable[None]]) -> AIMessageChunk:
        """Returns the last chunk, with all that is not yet released. `settle` charges the usage."""
        message = self._merge_chunks()
        await settle(message)
        if self._received_count:
            blocks = list_blocks(message)[self._received_count :]
            message = message.model_copy(update={"content": blocks})
        message = await self._check_message(message, self._text_stream)
        blocks = self._assign_indices(list_blocks(message))
        if self._text_stream and (length := self._text_stream.released_length):
            suffix = self._create_text_block((get_text(blocks[0]) or "")[length:])
            is_dict = isinstance(blocks[0], dict) and isinstance(suffix, dict)
            blocks[0] = blocks[0] | suffix if is_dict else suffix  # type: ignore[operator]
        calls: list[Any] = [
            {**call, "args": json.dumps(call["args"])} for call in message.tool_calls
        ]
        return AIMessageChunk(
            content=_create_content(blocks),
            id=message.id,
            tool_call_chunks=[
                tool_call_chunk(name=call["name"], args=call["args"], id=call["id"], index=index)
                for index, call in enumerate(
                    calls + message.invalid_tool_calls, self._released_count + len(blocks)
                )
            ],
            additional_kwargs=message.additional_kwargs,
            response_metadata=message.response_metadata,
            usage_metadata=message.usage_metadata,
            chunk_position="last",
        )

    async def _release_leading_blocks(self) -> list[Block]:
        """Reasoning must stay before the text. It is complete once the text starts."""
        blocks = list_blocks(self._merge_chunks())
        count = next(index for index, block in enumerate(blocks) if get_text(block) is not None)
        if any(map(is_call_block, blocks[:count])) or not get_text(blocks[count]):
            self._text_stream = None
            return []
        self._received_count = count
        message = await self._check_message(AIMessage(blocks[:count]), None)
        released_blocks = self._assign_indices(list_blocks(message))
        self._released_count = len(released_blocks)
        return released_blocks

    def _merge_chunks(self) -> AIMessage:
        first_chunk, *other_chunks = self._chunks or [AIMessageChunk(content="")]
        merged = add_ai_message_chunks(first_chunk, *other_chunks) if other_chunks else first_chunk
        message = message_chunk_to_message(merged)
        assert isinstance(message, AIMessage)
        return message

    def _assign_indices(self, blocks: list[Block]) -> list[Block]:
        """LangChain merges the blocks of consecutive chunks by their `index`."""
        return [
            block if isinstance(block, str) else {**block, "index": index}
            for index, block in enumerate(blocks, self._released_count)
        ]

    def _create_text_block(self, text: str) -> Block:
        if isinstance(self._first_text_block, str) and not self._released_count:
            return text
        return {"type": "text", "text": text, "index": self._released_count}


def _is_same_block(block: Block, other: Block) -> bool:
    if isinstance(block, str) or isinstance(other, str):
        return isinstance(block, str) and isinstance(other, str)
    return "index" in block and block["index"] == other.get("index")


def _create_content(blocks: list[Any]) -> str | list[Any]:
    return "".join(blocks) if all(isinstance(block, str) for block in blocks) else blocks
