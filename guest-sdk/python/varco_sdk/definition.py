"""The `policy` decorator and the load-time options of a policy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .capabilities import Patterns, Phrase, PolicyError, to_list
from .event import Event, Layer
from .verdict import Verdict

__all__ = ["REGISTERED_POLICIES", "Definition", "PolicyError", "Setup", "policy"]

Check = TypeVar("Check", bound=Callable[[Any, Event], Verdict])


@dataclass
class Setup:
    """The execution options that a policy declares at load time.

    If a policy declares triggers, the host runs it only for events that satisfy at least one.
    """

    layers: list[Layer]
    triggers: list[Patterns | int | str] = field(default_factory=list)
    models: list[str | None] = field(default_factory=list)
    streaming: tuple[list[str | Phrase], list[str]] | None = None
    pseudonymizes: bool = False
    may_run_beside_model: bool = False

    def trigger_on(self, patterns: Patterns) -> None:
        """Adds a trigger that fires when one of `patterns` matches the event."""
        self.triggers.append(patterns)

    def trigger_above(self, size: int) -> None:
        """Adds a trigger that fires when the event has more than `size` bytes."""
        self.triggers.append(size)

    def trigger_on_tool(self, name: str) -> None:
        """Adds a trigger that fires for calls and results of the tool called `name`."""
        self.triggers.append(name)

    def use_model(self, name: str | None = None) -> None:
        """Declares that the policy queries the model `name`, or the default model if `None`."""
        self.models.append(name)

    def stream(self, reach: Iterable[str | Phrase], replacements: Iterable[str] = ()) -> None:
        """Enables streaming for this policy.

        `reach` must match all the text that the policy reads to decide on one finding.
        `replacements` lists the prefix of each replacement that it makes.
        """
        self.streaming = to_list(reach), to_list(replacements)


@dataclass
class Definition:
    check: Callable[[Any, Event], Verdict]
    configure: Callable[[Any, Setup], Any] | None
    layers: Sequence[Layer]
    also: Sequence[Layer]


REGISTERED_POLICIES: list[Definition] = []


def policy(
    *,
    layers: Sequence[Layer],
    also: Sequence[Layer] = (),
    configure: Callable[[Any, Setup], Any] | None = None,
) -> Callable[[Check], Check]:
    """Registers the decorated function `check(settings, event)` as the policy.

    `layers` lists the default layers, and `also` additional ones that the operator may select.
    Annotate the first parameter with the settings dataclass. If `configure` is set, it receives
    the settings once, at load time, and `check` receives its return value.
    """

    def register_policy(check: Check) -> Check:
        REGISTERED_POLICIES.append(Definition(check, configure, layers, also))
        return check

    return register_policy
