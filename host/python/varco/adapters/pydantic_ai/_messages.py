"""The rewrite functions for Pydantic AI's messages."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as types

from ...errors import UnsupportedError
from .._parts import Edit, Part, Role

# These request parts carry only the names of tools, or the application's own settings.
_CONTENT_FREE_KINDS = {
    "tool-availability-delta",
    "capability-load-delta",
    "model-settings-delta",
    "instruction-baseline",
}


def split_content(content: str | Sequence[Any]) -> tuple[list[str], list[Any]]:
    """Returns the texts of a user's `content`, and its files."""
    texts = []
    files = []
    for item in [content] if isinstance(content, str) else content:
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, types.TextContent):
            texts.append(item.content)
        elif not isinstance(item, types.CachePoint):
            files.append(item)
    return texts, files


def create_user_part(content: str | Sequence[Any]) -> Part:
    texts, files = split_content(content)
    return Part("user", texts, [file.kind for file in files])


def replace_user_content(content: str | Sequence[Any], text: str, keeps_unread: bool) -> Any:
    files = split_content(content)[1] if keeps_unread else []
    return [text, *files] if files else text


def create_result_part(part: types.ToolReturnPart) -> Part:
    text = part.model_response_str(wrap_if_error=False)
    return Part("tool_result", [text], [file.kind for file in part.files], part.tool_call_id)


def create_result(text: str, original: Any, files: Sequence[Any]) -> Any:
    """Returns an edited result, as JSON again if `original` was JSON."""
    result = text
    if not isinstance(original, str):
        try:
            result = json.loads(text)
        except ValueError:
            pass
    return [result, *files] if files else result


class MessageRewriter:
    """Rewrites the messages of a history, or of a request."""

    def __init__(
        self, *, keeps_unread: bool, prompts: Collection[Part] = (), is_strict: bool = True
    ) -> None:
        """`prompts` are known to come from the user. Unless `is_strict`, the parts that the
        framework converts before a request are skipped."""
        self._keeps_unread = keeps_unread
        self._prompts = prompts
        self._is_strict = is_strict

    def __call__(self, messages: list[Any], edit: Edit) -> list[Any]:
        return [self._rewrite_message(message, edit) for message in messages]

    def _rewrite_message(self, message: Any, edit: Edit) -> Any:
        if isinstance(message, types.ModelResponse):
            rewrite = ResponseRewriter(keeps_unread=self._keeps_unread, is_strict=self._is_strict)
            return replace(message, parts=rewrite(list(message.parts), edit))
        # A tool can add content of its own to the request that has its result.
        has_results = any(isinstance(part, types.ToolReturnPart) for part in message.parts)
        instructions = message.instructions
        if instructions and self._is_strict:
            instructions = edit(Part("system", [instructions])) or instructions
        parts = [self._rewrite_part(part, has_results, edit) for part in message.parts]
        return replace(message, parts=parts, instructions=instructions)

    def _rewrite_part(self, part: Any, has_results: bool, edit: Edit) -> Any:
        if isinstance(part, types.UserPromptPart):
            user_part = create_user_part(part.content)
            if has_results and user_part not in self._prompts:
                user_part = user_part._replace(role="relayed")
            if (text := edit(user_part)) is None:
                return part
            content = replace_user_content(part.content, text, self._keeps_unread)
            return replace(part, content=content)
        if isinstance(part, types.ToolReturnPart):
            if (text := edit(create_result_part(part))) is None:
                return part
            files = part.files if self._keeps_unread else []
            return replace(part, content=create_result(text, part.content, files))
        if part.part_kind in ("system-prompt", "instruction-delta", "compaction"):
            role: Role = "relayed" if part.part_kind == "compaction" else "system"
            return rewrite_text_part(part, role, edit)
        if part.part_kind in ("retry-prompt", "retry-feedback"):
            text = edit(Part("relayed", [part.model_response()]))
            return part if text is None else replace(part, content=text)
        if part.part_kind in _CONTENT_FREE_KINDS or not self._is_strict:
            return part
        raise _create_unreadable_error(part)


class ResponseRewriter:
    """Rewrites the parts of one response. A call of `output_tools` is a structured reply."""

    def __init__(
        self, *, keeps_unread: bool, output_tools: Collection[str] = (), is_strict: bool = True
    ) -> None:
        self._keeps_unread = keeps_unread
        self._output_tools = output_tools
        self._is_strict = is_strict

    def __call__(self, parts: list[Any], edit: Edit) -> list[Any]:
        text_parts = [part for part in parts if isinstance(part, types.TextPart)]
        text = None
        edited_parts = []
        for part in parts:
            if not isinstance(part, types.TextPart):
                edited_parts += self._rewrite_other_part(part, edit)
            elif part is text_parts[0]:
                # An edit replaces the first text part, and removes the others.
                text = edit(Part("assistant", [part.content for part in text_parts]))
                edited_parts.append(part if text is None else _replace_reply(part, text))
            elif text is None:
                edited_parts.append(part)
        return edited_parts

    def _rewrite_other_part(self, part: Any, edit: Edit) -> list[Any]:
        if isinstance(part, types.ThinkingPart):
            text = edit(Part("reasoning", [part.content])) if part.content else None
            return [part] if text is None else [replace(part, content=text)] if text else []
        if isinstance(part, types.ToolCallPart):
            role: Role = "assistant" if part.tool_name in self._output_tools else "tool_call"
            arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
            text = edit(Part(role, [arguments], (), part.tool_call_id, part.tool_name))
            return [part if text is None else replace(part, args=text)]
        if isinstance(part, types.CompactionPart):
            return [rewrite_text_part(part, "relayed", edit)]
        if (isinstance(part, types.FilePart) and self._keeps_unread) or not self._is_strict:
            return [part]
        raise _create_unreadable_error(part)


def rewrite_text_part(part: Any, role: Role, edit: Edit) -> Any:
    text = edit(Part(role, [part.content])) if part.content else None
    return part if text is None else replace(part, content=text)


def _replace_reply(part: types.TextPart, text: str) -> types.TextPart:
    """Citations and provider details may repeat the original text."""
    return replace(part, content=text, citations=None, provider_details=None)


def _create_unreadable_error(part: Any) -> UnsupportedError:
    return UnsupportedError(f"the policies cannot read a message part of kind `{part.part_kind}`")
