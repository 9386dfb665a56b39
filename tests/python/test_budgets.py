"""Every adapter charges its framework's model calls."""

import json
import socket
from pathlib import Path
from typing import Any

import pytest
import varco
from assistants import FRAMEWORKS, create_assistant
from provider import Provider, call, say
from support import PII, list_records, write_config

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)

# An input token costs 0.000001, and an output token 0.001.
PRICES = """
[prices]
scripted = { input = 1, output = 1000 }
gpt-4o = { input = 1, output = 1000 }
"""


def load_guard(directory: Path, daily_cap: float) -> varco.Guard:
    toml = f"{PII}{PRICES}[budget]\nuser.daily = {daily_cap}"
    return varco.Guard.from_file(write_config(directory, toml))


def list_model_calls(directory: Path) -> list[tuple[Any, ...]]:
    return [
        (model_call.get("action"), model_call.get("cost"), model_call.get("estimated", False))
        for record in list_records(directory)
        for model_call in record.get("models", ())
    ]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
def test_usage_is_charged_within_a_lowered_limit(
    framework: str, provider: Provider, tmp_path: Path, api: str, is_streamed: bool
) -> None:
    provider.add_steps(call("check_order", query="lamp"), say("Shipped."))
    with load_guard(tmp_path, 2) as guard:
        options: Any = {"api": api, "is_streamed": is_streamed}
        create_assistant(framework, guard, provider.url, tmp_path, **options).send("Where is it?")

    assert list_model_calls(tmp_path) == [
        ("check_order", "0.004003", False),
        ("reply", "0.004003", False),
    ]
    request = json.loads(provider.requests[0])
    [limit] = [request[key] for key in request if key.startswith("max_") and request[key]]
    assert 1024 <= limit < 2000


def test_call_above_the_cap_is_not_sent(framework: str, provider: Provider, tmp_path: Path) -> None:
    with load_guard(tmp_path, 0.1) as guard, pytest.raises(varco.Blocked) as error:
        create_assistant(framework, guard, provider.url, tmp_path).send("Hi")

    assert [failure.kind for failure in error.value.decision.errors] == ["budget"]
    assert provider.requests == []
    assert [record["status"] for record in list_records(tmp_path)] == ["budget_exceeded"]


def test_unpriced_model_is_refused(framework: str, provider: Provider, tmp_path: Path) -> None:
    with (
        varco.Guard.from_toml(f"{PII}[budget]\ndaily = 5") as guard,
        pytest.raises(varco.Blocked) as error,
    ):
        create_assistant(framework, guard, provider.url, tmp_path, api="chat").send("Hi")

    assert "model `scripted` has no price" in error.value.decision.errors[0].detail


def test_only_a_call_that_may_be_billed_is_charged(
    framework: str, provider: Provider, tmp_path: Path
) -> None:
    with load_guard(tmp_path, 2) as guard, socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        closed_url = f"http://127.0.0.1:{closed_port.getsockname()[1]}/v1"
        for url, status in [(closed_url, 400), (provider.url, 400), (provider.url, 504)]:
            provider.error_status = status
            with pytest.raises(Exception, match=f"Connection|{status}"):
                create_assistant(framework, guard, url, tmp_path).send("Hi")

    model_calls = list_model_calls(tmp_path)
    assert sorted(is_estimated for *_, is_estimated in model_calls) == [False, False, True]
    [cost] = [float(cost) for _, cost, _ in model_calls if cost]
    assert 1 < cost <= 2
