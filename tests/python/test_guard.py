"""The layers, streams, approvals and reloads."""

import asyncio
import logging
import pickle
import random
from collections.abc import AsyncIterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
import varco
from support import CARD, EMAIL, PII, SHOP, list_records, wait_until, write_config

ALPHABET = "a é€😀\n\u0301"


def test_interaction_is_recorded(tmp_path: Path) -> None:
    guard = varco.Guard.from_file(write_config(tmp_path, PII))
    with guard, guard.begin(user="u-1", tenant="acme") as interaction:
        assert interaction.perimeter(30).outcome == "allow"
        decision = interaction.input(f"My card is {CARD}")
        interaction.output("Thanks")

    assert (decision.outcome, decision.content, decision.edited) == (
        "allow",
        "My card is [CARD]",
        True,
    )
    [record] = list_records(tmp_path)
    assert (record["id"], record["user"], record["status"]) == (interaction.id, "u-1", "answered")
    assert CARD not in str(record)


def test_clean_text_is_the_same_object(guard: varco.Guard) -> None:
    text = "\ufeffCiao, è arrivato?\r\n\x00"
    assert guard.begin().input(text).content is text


def test_blocked_decision_has_no_content(guard: varco.Guard) -> None:
    decision = guard.begin().output("The secret plan")

    assert (decision.outcome, decision.policy, decision.content) == ("block", "patterns", None)
    assert not decision
    with pytest.raises(varco.Blocked) as error:
        decision.require()
    assert str(error.value) == decision.message
    assert pickle.loads(pickle.dumps(error.value)).decision.policy == "patterns"


def test_offsets_are_string_indices(guard: varco.Guard) -> None:
    generator = random.Random(22)
    for _ in range(50):
        fillers = [
            "".join(generator.choices(ALPHABET + "\ud83d", k=generator.randrange(9)))
            for _ in range(3)
        ]
        text = f"{fillers[0]} {CARD} ;{fillers[1]} {EMAIL} ;{fillers[2]}"
        for decision in [
            guard.begin().input(text),
            guard.begin().tool_result("find", {}, {"rows": [text]}),
        ]:
            matches = {
                finding.kind: text[finding.start : finding.end] for finding in decision.findings
            }
            assert matches == {"card": CARD, "email": EMAIL}


def test_json_keeps_its_values(guard: varco.Guard) -> None:
    arguments = {"b": 10**30, "a": [1.5, -0.0, True, None], "c": Decimal("0.10000000000000000001")}

    content = guard.begin().tool_call("find", arguments).require()

    assert repr(content) == repr(arguments)


def create_cycle() -> list[Any]:
    items: list[Any] = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({1: 2}, "`int` is not a JSON key"),
        (b"4111", "`bytes` is not"),
        (float("nan"), "NaN"),
        (create_cycle(), "cyclic"),
    ],
)
def test_invalid_json_is_refused(guard: varco.Guard, value: object, message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        guard.begin().tool_result("find", {}, value)


def test_roles_must_not_be_a_string(guard: varco.Guard) -> None:
    with pytest.raises(TypeError):
        guard.begin(roles="admin")


def test_pseudonym_is_restored_and_concealed(guard: varco.Guard) -> None:
    interaction = guard.begin()
    pseudonym = interaction.input(EMAIL).require()

    assert interaction.tool_call("send_receipt", {"to": pseudonym}).content == {"to": EMAIL}
    assert interaction.output(f"To {pseudonym}").content == f"To {EMAIL}"
    assert interaction.conceal(f"To {EMAIL}") == f"To {pseudonym}"
    assert interaction.conceal({"to": EMAIL}) == {"to": pseudonym}


def test_stream_is_the_same_for_every_chunking(guard: varco.Guard) -> None:
    text = f"Città 😀: your card is {CARD}, and that is all I know."
    generator = random.Random(22)
    for _ in range(20):
        bounds = sorted(generator.sample(range(len(text)), 8))
        chunks = [text[start:end] for start, end in zip([0, *bounds], [*bounds, None], strict=True)]
        released = list(guard.begin().stream_output(chunks))
        assert "".join(released) == text.replace(CARD, "[CARD]")
        assert len(released) > 1


def test_abandoned_stream_is_recorded(tmp_path: Path) -> None:
    with varco.Guard.from_file(write_config(tmp_path, PII)) as guard, guard.begin() as interaction:
        released_text = interaction.begin_reply().push("Hello there, how can I help you today? And")

    [record] = list_records(tmp_path)
    assert released_text
    assert (record["reply"], record["delivered"]) == (released_text, False)


def test_async_forms_check_every_layer(tmp_path: Path) -> None:
    async def generate_chunks() -> AsyncIterator[str]:
        yield "Card 4111 11"
        yield "11 1111 1111."

    async def run_request(guard: varco.Guard) -> list[Any]:
        async with guard.begin() as interaction:
            return [
                (await interaction.perimeter_async(1)).outcome,
                (await interaction.input_async(CARD)).content,
                (await interaction.tool_call_async("refund", {"amount": 5})).content,
                (await interaction.tool_result_async("refund", {"amount": 5}, [CARD])).content,
                (await interaction.output_async(CARD)).content,
                "".join(
                    [text async for text in interaction.stream_output_async(generate_chunks())]
                ),
            ]

    async def run_requests() -> list[list[Any]]:
        async with await varco.Guard.from_file_async(write_config(tmp_path, SHOP)) as guard:
            return await asyncio.gather(*(run_request(guard) for _ in range(20)))

    expected = ["allow", "[CARD]", {"amount": 5}, ["[CARD]"], "[CARD]", "Card [CARD]."]
    assert asyncio.run(run_requests()) == [expected] * 20
    assert len(list_records(tmp_path)) == 20


def test_hold_is_resumed_once(guard: varco.Guard) -> None:
    with pytest.raises(varco.Held) as error:
        guard.begin(user="u-2").tool_call("refund", {"amount": 80}, reason="Broken").require()
    [approval] = guard.approvals.list_pending()
    assert approval.id == error.value.decision.approval_id
    assert (approval.tool, approval.content, approval.caller.user) == (
        "refund",
        {"amount": 80},
        "u-2",
    )
    with pytest.raises(varco.ApprovalPendingError):
        guard.resume(approval.id)
    with pytest.raises(varco.ApprovalError, match="blocked by `tool-rules`"):
        guard.approvals.approve(approval.id, by="ann", edit={"amount": 5000})

    guard.approvals.approve(approval.id, by="ann", edit={"amount": 60})
    assert asyncio.run(guard.approvals.wait_async(approval.id)).edited == {"amount": 60}
    interaction, _, decision = guard.resume(approval.id)
    interaction.tool_result("refund", decision.require(), "paid")

    assert decision.content == {"amount": 60}
    assert guard.approvals.get(approval.id).status == "done"
    with pytest.raises(varco.ApprovalClosedError):
        guard.resume(approval.id)
    with pytest.raises(varco.ApprovalNotFoundError):
        guard.approvals.reject("unknown", by="ann")


def test_load_error_has_its_position(tmp_path: Path) -> None:
    path = write_config(tmp_path, '[[policy]]\nuse = "pi"\n')
    with pytest.raises(varco.LoadError, match="no such policy") as error:
        varco.Guard.from_file(path)
    assert (error.value.file, error.value.line) == (str(path), 2)


def test_failed_reload_is_logged(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    with (
        caplog.at_level(logging.WARNING),
        varco.Guard.from_file(write_config(tmp_path, PII)) as guard,
    ):
        write_config(tmp_path, '[[policy]]\nuse = "pi"\n')
        wait_until(lambda: guard.status.error and "no such policy" in caplog.text)

        assert guard.begin().input(CARD).content == "[CARD]"


def test_closed_objects_raise() -> None:
    with varco.Guard.from_toml(PII) as guard, guard.begin() as interaction:
        reply = interaction.begin_reply()
        reply.end()

    uses: Any = [
        guard.begin,
        guard.flush,
        lambda: interaction.input("Hi"),
        lambda: reply.push("Hi"),
    ]
    for use in uses:
        with pytest.raises(varco.ClosedError):
            use()
    guard.close()
