"""Messages, in terms that are the same for every framework.

An adapter describes its framework's messages with a *rewrite* function. That function calls `edit`
with each `Part` of a value, and returns a copy in which each part has the text that `edit` returned,
unless that was `None`.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeVar

Value = TypeVar("Value")
Role = Literal[
    "system", "auxiliary", "user", "relayed", "assistant", "reasoning", "tool_call", "tool_result"
]


class Part(NamedTuple):
    """The content of one message, tool call or result. A call has its JSON arguments in `texts`."""

    role: Role
    texts: Sequence[str]
    unread_kinds: Sequence[str] = ()
    call_id: str = ""
    tool: str = ""


Edit = Callable[[Part], str | None]
Rewrite = Callable[[Value, Edit], Value]


def list_parts(rewrite: Rewrite[Value], value: Value) -> list[Part]:
    parts: list[Part] = []
    rewrite(value, parts.append)
    return parts


def apply_edits(rewrite: Rewrite[Value], value: Value, edits: Sequence[str | None]) -> Value:
    if edits.count(None) == len(edits):
        return value
    remaining_edits = iter(edits)
    return rewrite(value, lambda _: next(remaining_edits))
