"""Python functions as policies and as fact sources."""

import asyncio
import contextvars
import re
import threading
from collections.abc import Callable
from typing import Any

import pytest
import varco
from support import CARD, PII

OWN_ORDERS = """
[[policy]]
use = "tool-rules"
settings.rules = [{ when = '!(args.order in facts.orders)', action = "block" }]

[facts.orders]
timeout_ms = 60000
"""

request_id = contextvars.ContextVar("request_id", default="unset")
each_form = pytest.mark.parametrize("is_async_check", [False, True], ids=["sync", "asyncio"])
each_kind = pytest.mark.parametrize("is_coroutine", [False, True], ids=["def", "async def"])


def convert_function(function: Callable[[varco.Event], Any], is_coroutine: bool) -> Any:
    async def call_function(event: varco.Event) -> Any:
        await asyncio.sleep(0)
        return function(event)

    return call_function if is_coroutine else function


def check_call(guard: varco.Guard, order: str, is_async_check: bool = False) -> varco.Decision[Any]:
    with guard.begin(user="u-1") as interaction:
        if is_async_check:
            return asyncio.run(interaction.tool_call_async("find", {"order": order}))
        return interaction.tool_call("find", {"order": order})


def test_policy_edits_with_string_indices() -> None:
    @varco.policy(layers=["input"])
    def hide_names(event: varco.Event) -> varco.Verdict:
        verdict = varco.Verdict.allow().label("seen", event.caller.user or "")
        for match in re.finditer("Zoë", event.text):
            verdict.replace(varco.Span(*match.span()), "[NAME]").finding(
                "name", varco.Span(*match.span())
            )
        return verdict

    text = f"😀 {CARD} è di Zoë"
    decision = varco.Guard.from_toml(PII, policies=[hide_names]).begin(user="u-1").input(text)

    assert decision.content == "😀 [CARD] è di [NAME]"
    assert [text[finding.start : finding.end] for finding in decision.findings] == [CARD, "Zoë"]
    assert decision.labels == {"seen": "u-1"}


@each_form
@each_kind
def test_policy_runs_in_the_callers_context(is_async_check: bool, is_coroutine: bool) -> None:
    def check(event: varco.Event) -> varco.Verdict:
        assert event.tool is not None
        return varco.Verdict.block(f"{request_id.get()} {event.tool.arguments}").message("No.")

    policy = varco.Policy("check", ["tool"], convert_function(check, is_coroutine))
    request_id.set("r-1")
    decision = check_call(varco.Guard.from_toml("", policies=[policy]), "A-1", is_async_check)

    assert (decision.policy, decision.reason, decision.message) == (
        "check",
        "r-1 {'order': 'A-1'}",
        "No.",
    )


def raise_error(error: BaseException) -> Any:
    raise error


@pytest.mark.parametrize(
    ("check", "detail"),
    [
        (lambda event: raise_error(KeyError(event.texts)), "the function raised KeyError"),
        (lambda _: raise_error(varco.PolicyError("the list is stale")), "the list is stale"),
        (lambda _: None, "the function returned NoneType, not `varco.Verdict`"),
        (
            lambda _: varco.Verdict("pass"),  # type: ignore[arg-type]
            "a field of the function's `Verdict` has an invalid value",
        ),
        (
            lambda _: varco.Verdict().replace(varco.Span(0, 99), ""),
            "the function raised IndexError",
        ),
    ],
)
@each_kind
def test_policy_failure_blocks(check: Any, detail: str, is_coroutine: bool) -> None:
    policy = varco.Policy("check", ["tool.call"], convert_function(check, is_coroutine))

    decision = check_call(varco.Guard.from_toml("", policies=[policy]), "A-1")

    assert decision.outcome == "block"
    assert decision.errors == (varco.Failure("reported", detail, "check"),)


def test_configuration_sets_on_error() -> None:
    policy = varco.Policy("check", ["tool.call"], lambda _: raise_error(KeyError()))
    guard = varco.Guard.from_toml(
        '[[policy]]\nuse = "check"\non_error = "allow"', policies=[policy]
    )

    decision = check_call(guard, "A-1")

    assert (decision.outcome, len(decision.errors)) == ("allow", 1)


def test_keyboard_interrupt_propagates() -> None:
    policy = varco.Policy("check", ["tool.call"], lambda _: raise_error(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        check_call(varco.Guard.from_toml("", policies=[policy]), "A-1")


def test_invalid_policies_are_refused() -> None:
    def allow(_: varco.Event) -> varco.Verdict:
        return varco.Verdict.allow()

    invalid_lists: list[tuple[list[Any], str]] = [
        ([allow], "varco.policy"),
        ([varco.Policy("allow", [], allow)], "one or more of"),
        ([varco.Policy("allow", ["inptu"], allow)], "inptu"),  # type: ignore[list-item]
        ([varco.Policy("allow", ["input"], allow)] * 2, "two policies are named"),
    ]
    for policies, message in invalid_lists:
        with pytest.raises((TypeError, ValueError), match=message):
            varco.Guard.from_toml("", policies=policies)


@each_form
@each_kind
def test_fact_is_fetched(is_async_check: bool, is_coroutine: bool) -> None:
    def list_orders(event: varco.Event) -> list[str]:
        return [f"{event.caller.user}/{request_id.get()}"]

    guard = varco.Guard.from_toml(
        OWN_ORDERS, facts={"orders": convert_function(list_orders, is_coroutine)}
    )
    request_id.set("r-1")

    assert check_call(guard, "u-1/r-1", is_async_check).outcome == "allow"
    assert check_call(guard, "u-2/r-1", is_async_check).outcome == "block"


def test_supplied_fact_takes_precedence() -> None:
    interaction = varco.Guard.from_toml(OWN_ORDERS, facts={"orders": lambda _: []}).begin()
    interaction.set_fact("orders", ["A-1"])

    assert interaction.tool_call("find", {"order": "A-1"}).outcome == "allow"


@each_form
def test_fact_timeout_blocks(is_async_check: bool) -> None:
    release = threading.Event()
    toml = OWN_ORDERS.replace("60000", "20")

    decision = check_call(
        varco.Guard.from_toml(toml, facts={"orders": lambda _: release.wait()}),
        "A-1",
        is_async_check,
    )
    release.set()

    assert (decision.outcome, decision.errors[0].kind) == ("block", "dependency")
