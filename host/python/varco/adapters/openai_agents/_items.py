"""The rewrite functions for the items of the Responses API."""

from collections.abc import Sequence
from typing import Any

from openai.types.responses import ResponseOutputRefusal, ResponseOutputText
from openai.types.responses.response_reasoning_item import Summary

from ...errors import UnsupportedError
from .._parts import Edit, Part, Role

Item = dict[str, Any]

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_TEXT_KEYS = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}


def split_content(content: Sequence[Item]) -> tuple[list[str], list[Item]]:
    """Returns the texts of `content`, and its other blocks."""
    texts = [block[key] for block in content if (key := _TEXT_KEYS.get(block.get("type", "")))]
    return texts, [block for block in content if block.get("type") not in _TEXT_KEYS]


def create_part(role: Role, content: str | Sequence[Item], call_id: str = "") -> Part:
    if isinstance(content, str):
        return Part(role, (content,), (), call_id)
    texts, unread_blocks = split_content(content)
    return Part(role, texts, [str(block.get("type")) for block in unread_blocks], call_id)


class InputRewriter:
    """Rewrites the items that a model reads. With `is_relayed`, another agent wrote the request."""

    def __init__(self, *, keeps_unread: bool, is_relayed: bool = False) -> None:
        self._keeps_unread = keeps_unread
        self._user_role: Role = "relayed" if is_relayed else "user"

    def __call__(self, items: list[Item], edit: Edit) -> list[Item]:
        return [self._rewrite_item(item, edit) for item in items]

    def _rewrite_item(self, item: Item, edit: Edit) -> Item:
        match item.get("type", "message"):
            case "message" if "role" in item:
                role = _ROLES.get(item["role"], self._user_role)
                return self._rewrite_content(item, "content", role, edit)
            case "function_call_output":
                return self._rewrite_content(item, "output", "tool_result", edit)
            case "function_call":
                tool = qualify_name(item.get("namespace"), item["name"])
                text = edit(Part("tool_call", [item["arguments"]], (), item["call_id"], tool))
                return item if text is None else {**item, "arguments": text}
            case "reasoning":
                blocks = [*(item.get("summary") or ()), *(item.get("content") or ())]
                text = (
                    edit(Part("reasoning", [block["text"] for block in blocks])) if blocks else None
                )
                if text is None:
                    return item
                summary = [{"type": "summary_text", "text": text}] if text else []
                fields = {key: value for key, value in item.items() if key != "content"}
                return {**fields, "summary": summary}
            case item_type:
                raise UnsupportedError(
                    f"the policies cannot read an input item of type `{item_type}`"
                )

    def _rewrite_content(self, item: Item, key: str, role: Role, edit: Edit) -> Item:
        content = item[key]
        text = edit(create_part(role, content, item.get("call_id", "")))
        if text is None:
            return item
        if isinstance(content, str):
            return {**item, key: text}
        if role == "assistant":
            return {**item, key: [{"type": "output_text", "text": text, "annotations": []}]}
        unread_blocks = split_content(content)[1] if self._keeps_unread else []
        return {**item, key: [{"type": "input_text", "text": text}, *unread_blocks]}


def qualify_name(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace and namespace != name else name


def rewrite_output(items: list[Any], edit: Edit) -> list[Any]:
    """Rewrites the items that a model generated."""
    return [_rewrite_output_item(item, edit) for item in items]


def get_block_text(block: ResponseOutputText | ResponseOutputRefusal) -> str:
    return block.refusal if block.type == "refusal" else block.text


def _rewrite_output_item(item: Any, edit: Edit) -> Any:
    match item.type:
        case "message":
            text = edit(Part("assistant", [get_block_text(block) for block in item.content]))
            if text is None:
                return item
            block: ResponseOutputText | ResponseOutputRefusal
            if item.content and all(block.type == "refusal" for block in item.content):
                block = ResponseOutputRefusal(type="refusal", refusal=text)
            else:
                block = ResponseOutputText(type="output_text", text=text, annotations=[])
            return item.model_copy(update={"content": [block]})
        case "function_call":
            edit(Part("tool_call", [item.arguments], (), item.call_id, item.name))
            return item
        case "reasoning":
            blocks = [*item.summary, *(item.content or ())]
            text = edit(Part("reasoning", [block.text for block in blocks])) if blocks else None
            if text is None:
                return item
            summary = [Summary(type="summary_text", text=text)] if text else []
            return item.model_copy(update={"summary": summary, "content": None})
        case _:
            raise UnsupportedError(f"the policies cannot read an output item of type `{item.type}`")
