"""The rewrite functions for LangChain's messages."""

import json
from collections.abc import Collection
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)

from ...errors import UnsupportedError
from .._parts import Edit, Part, Role

Block = str | dict[str, Any]

# Providers repeat a message's `tool_calls` in blocks of these types.
CALL_BLOCK_TYPES = {
    "tool_use",
    "tool_call",
    "tool_call_chunk",
    "invalid_tool_call",
    "function_call",
}
_REASONING_BLOCK_TYPES = {"thinking", "reasoning", "reasoning_content", "redacted_thinking"}
_REASONING_KEYS = ("thinking", "reasoning", "reasoning_content", "summary", "content", "text")
_TEXT_KEYS = {"text": "text", "refusal": "refusal"}


def list_blocks(message: BaseMessage) -> list[Block]:
    content = message.content
    return list(content) if isinstance(content, list) else [content] if content else []


def get_text(block: Block) -> str | None:
    """Returns `None` unless `block` is text for the user or from the user."""
    if isinstance(block, str):
        return block
    key = _TEXT_KEYS.get(block.get("type", ""))
    return None if key is None else block.get(key) or ""


class MessageRewriter:
    """Rewrites messages. The calls of `output_tools` are a structured reply, and not tool calls."""

    def __init__(self, *, keeps_unread: bool, output_tools: Collection[str] = ()) -> None:
        self._keeps_unread = keeps_unread
        self._output_tools = output_tools

    def __call__(self, messages: list[Any], edit: Edit) -> list[Any]:
        return [self._rewrite_message(message, edit) for message in messages]

    def _rewrite_message(self, message: BaseMessage, edit: Edit) -> BaseMessage:
        if isinstance(message, RemoveMessage):
            return message
        if isinstance(message, AIMessage):
            return self._rewrite_ai_message(message, edit)
        text = edit(create_part(message))
        return message if text is None else replace_text(message, text, self._keeps_unread)

    def _rewrite_ai_message(self, message: AIMessage, edit: Edit) -> AIMessage:
        blocks = [self._rewrite_reasoning(block, edit) for block in list_blocks(message)]
        blocks = _rewrite_reply([block for block in blocks if block is not None], edit)
        extra_fields = _rewrite_extra_fields(message.additional_kwargs, edit)
        calls = [self._rewrite_call(call, edit) for call in message.tool_calls]
        invalid_calls = [_rewrite_invalid_call(call, edit) for call in message.invalid_tool_calls]
        original = (list_blocks(message), message.tool_calls, message.invalid_tool_calls)
        if (blocks, calls, invalid_calls) == original and extra_fields == message.additional_kwargs:
            return message
        # These copies of the text and the calls would keep the original content.
        stale_keys = {"parsed"}
        if (calls, invalid_calls) != original[1:]:
            stale_keys |= {"tool_calls", "function_call"}
            blocks = [block for block in blocks if not is_call_block(block)]
        return message.model_copy(
            update={
                "content": "".join(map(str, blocks))
                if isinstance(message.content, str)
                else blocks,
                "tool_calls": calls,
                "invalid_tool_calls": invalid_calls,
                "additional_kwargs": _omit_keys(extra_fields, stale_keys),
                "response_metadata": _omit_keys(message.response_metadata, {"logprobs"}),
            }
        )

    def _rewrite_reasoning(self, block: Any, edit: Edit) -> Any:
        """Returns `None` for reasoning that must be removed."""
        if get_text(block) is not None or is_call_block(block):
            return block
        if block.get("type") not in _REASONING_BLOCK_TYPES:
            if self._keeps_unread:
                return block
            raise UnsupportedError(
                f"the policies cannot read a block of type `{block.get('type')}` from the model"
            )
        texts: list[str] = []
        _map_reasoning_texts(block, texts.append)
        text = edit(Part("reasoning", texts)) if texts else None
        if not text:
            return block if text is None else None
        replacements = iter([text])
        return _map_reasoning_texts(block, lambda _: next(replacements, ""))

    def _rewrite_call(self, call: Any, edit: Edit) -> Any:
        role: Role = "assistant" if call["name"] in self._output_tools else "tool_call"
        arguments = json.dumps(call["args"], ensure_ascii=False)
        text = edit(Part(role, [arguments], (), call["id"] or "", call["name"]))
        return call if text is None else {**call, "args": json.loads(text)}


def create_part(message: BaseMessage) -> Part:
    """Converts a message that the model did not generate."""
    blocks: list[Any] = list_blocks(message)
    texts = [text for block in blocks if (text := get_text(block)) is not None]
    unread_kinds = [str(block.get("type")) for block in blocks if get_text(block) is None]
    if isinstance(message, ToolMessage):
        return Part("tool_result", texts, unread_kinds, message.tool_call_id)
    if isinstance(message, SystemMessage):
        return Part("system", texts, unread_kinds)
    is_user = isinstance(message, HumanMessage) or getattr(message, "role", None) in (
        "user",
        "human",
    )
    is_summary = message.additional_kwargs.get("lc_source") == "summarization"
    return Part("user" if is_user and not is_summary else "relayed", texts, unread_kinds)


def replace_text(message: Any, text: str, keeps_unread: bool) -> Any:
    unread_blocks = [block for block in list_blocks(message) if get_text(block) is None]
    content: Any = text
    if keeps_unread and unread_blocks:
        content = [{"type": "text", "text": text}, *unread_blocks]
    return message.model_copy(update={"content": content})


def is_call_block(block: Block) -> bool:
    return isinstance(block, dict) and block.get("type") in CALL_BLOCK_TYPES


def _rewrite_reply(blocks: list[Any], edit: Edit) -> list[Any]:
    """An edit replaces the first text block, and removes the others."""
    texts = [text for block in blocks if (text := get_text(block)) is not None]
    text = edit(Part("assistant", texts)) if any(texts) else None
    if text is None:
        return blocks
    index = next(index for index, block in enumerate(blocks) if get_text(block) is not None)
    first_block = blocks[index]
    edited_block: Block = text
    if isinstance(first_block, dict):
        identity = {key: first_block[key] for key in ("id", "index") if key in first_block}
        edited_block = {"type": "text", "text": text, **identity}
    other_blocks = [block for block in blocks[index:] if get_text(block) is None]
    return [*blocks[:index], edited_block, *other_blocks]


def _rewrite_extra_fields(fields: dict[str, Any], edit: Edit) -> dict[str, Any]:
    """Some providers put reasoning or a refusal in `additional_kwargs`."""
    roles: dict[str, Role] = {"reasoning_content": "reasoning", "refusal": "assistant"}
    edited_fields = dict(fields)
    for key, role in roles.items():
        value = fields.get(key)
        if value and isinstance(value, str) and (text := edit(Part(role, [value]))) is not None:
            edited_fields[key] = text
    return edited_fields


def _rewrite_invalid_call(call: Any, edit: Edit) -> Any:
    text = edit(Part("tool_call", [call["args"] or ""], (), call["id"] or "", call["name"] or ""))
    return call if text is None else {**call, "args": text}


def _map_reasoning_texts(value: Any, convert: Any) -> Any:
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, list):
        return [_map_reasoning_texts(item, convert) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _map_reasoning_texts(field, convert) if key in _REASONING_KEYS else field
        for key, field in value.items()
    }


def _omit_keys(fields: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}
