"""The host functions. They work only in the sandbox, so test them with `cases.toml`."""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple, TypeVar

from ._offsets import convert_spans
from .event import Event, Span

Scope = Literal["user", "key", "agent", "tenant"]
Window = timedelta | Literal["day", "week", "month", "year"]


class PolicyError(Exception):
    """Invalid settings or a failed check. The operator sees the message: never quote content."""


def get_host_interface(name: str) -> Any:
    if module := sys.modules.get(f"wit_world.imports.{name}"):
        return module
    raise PolicyError(
        f"host interface `{name}` is unavailable: the policy must run in the sandbox, "
        "and list the capability under `capabilities` in pyproject.toml"
    )


def _get_wit_error_class() -> Any:
    """Returns the exception class that the bindings raise for the error of a WIT `result`."""
    return sys.modules["componentize_py_types"].Err


@dataclass(frozen=True)
class Phrase:
    """A pattern that matches whole words, ignoring case and the amount of whitespace."""

    words: str


_Item = TypeVar("_Item")


class Match(NamedTuple):
    """A match at `span`. `pattern` is an index into the list passed to `Patterns`."""

    pattern: int
    span: Span


def to_list(items: Iterable[_Item]) -> list[_Item]:
    """Converts `items` to a list. Rejects a `str`, which would be split into characters."""
    if isinstance(items, str):
        raise TypeError(f"expected a list, not a str; use [{items!r}]")
    return list(items)


def lower_patterns(patterns: Iterable[str | Phrase]) -> list[Any]:
    """Converts `patterns` to the WIT type."""
    interface = get_host_interface("patterns")
    return [
        interface.Pattern_Phrase(pattern.words)
        if isinstance(pattern, Phrase)
        else interface.Pattern_Regex(pattern)
        for pattern in to_list(patterns)
    ]


class Patterns:
    """Phrases and regexes (Rust syntax) that the host matches. Create them in `configure`."""

    def __init__(self, patterns: Iterable[str | Phrase]) -> None:
        patterns = lower_patterns(patterns)
        try:
            self.handle: int = get_host_interface("patterns").compile(patterns)
        except _get_wit_error_class() as error:
            raise PolicyError(error.value) from None

    def find(self, event: Event) -> list[Match]:
        """Returns all matches in `event.texts`, sorted by position."""
        return _lift_matches(get_host_interface("patterns").find(self.handle), event.texts)

    def find_in(self, text: str) -> list[Match]:
        """Returns all matches in `text`, without decoding it."""
        return _lift_matches(get_host_interface("patterns").find_in(self.handle, text), [text])


def _lift_matches(wit_matches: list[Any], texts: list[str]) -> list[Match]:
    spans = [Span(match.span.start, match.span.end, match.span.text) for match in wit_matches]
    converted = convert_spans(spans, texts, to_bytes=False)
    return [
        Match(match.pattern, converted[span])
        for match, span in zip(wit_matches, spans, strict=True)
    ]


def log(line: str) -> None:
    """Writes `line` to the host's debug log, as `print` does."""
    get_host_interface("log").write(line)


def today() -> date:
    """Returns the current date in the operator's time zone."""
    now = get_host_interface("clock").today()
    return date(now.year, now.month, now.day)


@dataclass(frozen=True)
class Excess:
    """A claim exceeds its limit. `retry_after_ms` is `None` if a retry can never succeed."""

    retry_after_ms: int | None


def reserve(
    name: str,
    *,
    limit: int,
    per: Window,
    amount: int = 1,
    scope: Scope = "user",
    floor: int | None = None,
) -> Excess | None:
    """Adds `amount` to the counter `name` when the whole chain releases the event.

    Returns `Excess` if the total would exceed `limit`. Requires the `counters` grant.
    """
    return _submit_claim(
        get_host_interface("counters").reserve, name, scope, per, amount, limit, floor
    )


def attempt(
    name: str, *, limit: int, per: Window, amount: int = 1, scope: Scope = "user"
) -> Excess | None:
    """Adds `amount` to the counter `name` immediately, regardless of the event's outcome.

    Returns `Excess` if the total would exceed `limit`. Requires the `counters` grant.
    """
    return _submit_claim(
        get_host_interface("counters").attempt, name, scope, per, amount, limit, None
    )


def _submit_claim(
    host_function: Any, name: str, scope: Scope, per: Window, *amounts: int | None
) -> Excess | None:
    interface = get_host_interface("counters")
    if isinstance(per, timedelta):
        window = interface.Window_Seconds(round(per.total_seconds()))
    else:
        window = interface.Window_Calendar(interface.Period[per.upper()])
    try:
        host_function(interface.Claim(name, interface.Scope[scope.upper()], window, *amounts))
    except _get_wit_error_class() as error:
        return Excess(error.value)
    return None


def recall() -> str | None:
    """Returns the value that `remember` stored for the conversation. Requires `memory`."""
    value: str | None = get_host_interface("memory").get()
    return value


def remember(note: str) -> None:
    """Stores `note` for the conversation when the event is released. Requires `memory`."""
    get_host_interface("memory").set(note)


def fact(name: str) -> Any:
    """Returns the fact called `name`, or `None` if it does not exist. Requires `facts`."""
    return json.loads(get_host_interface("facts").get(name) or "null")


def ask(
    instructions: str,
    text: str,
    *,
    schema: dict[str, Any] | None = None,
    model: str | None = None,
    wait_ms: int = 10_000,
) -> str:
    """Queries a model and returns the response text. Requires `model` and `Setup.use_model`."""
    interface = get_host_interface("model")
    schema_json = json.dumps(schema or {"type": "object"})
    question = interface.Question(model, instructions, text, schema_json, wait_ms)
    return str(interface.ask(question))
