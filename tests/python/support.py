"""Helpers that the tests share."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CARD = "4111 1111 1111 1111"
EMAIL = "mario.rossi@example.com"
PII = '[[policy]]\nuse = "pii"\n'
HOLD_LARGE_REFUNDS = """
[[policy]]
use = "tool-rules"
settings.rules = [
  { when = 'tool == "refund" && args.amount > 1000', action = "block", message = "Too much." },
  { when = 'tool == "refund" && args.amount > 50', action = "hold" },
]
"""
SHOP = f"""
[[policy]]
use = "pii"
settings.kinds = ["card"]

[[policy]]
use = "pii"
name = "contacts"
settings = {{ kinds = ["email"], action = "pseudonymize" }}

[pseudonyms.tools]
send_receipt = ["email"]

[[policy]]
use = "patterns"
layers = ["input", "tool.result", "output"]
settings.phrases = ["secret plan"]
{HOLD_LARGE_REFUNDS}
"""
TIMEOUT_SECONDS = 180


def find_pseudonym(request: str) -> str:
    """Returns the only pseudonym of an email address in `request`."""
    [pseudonym] = set(re.findall(r"\[EMAIL_\w+\]", request))
    return str(pseudonym)


def write_config(directory: Path, toml: str) -> Path:
    """Replaces the file atomically."""
    temporary_path = directory / "varco.toml.new"
    temporary_path.write_text(toml)
    return temporary_path.replace(directory / "varco.toml")


def wait_until(predicate: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, "the condition is still false"
        time.sleep(0.01)


def run_script(directory: Path, source: str) -> subprocess.CompletedProcess[str]:
    """Runs `source` in a new interpreter, and asserts that it succeeds."""
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result


def run_varco(directory: Path, *arguments: str) -> str:
    command = [os.environ["VARCO_COMMAND"], *arguments]
    return subprocess.run(
        command, cwd=directory, check=True, stdout=subprocess.PIPE
    ).stdout.decode()


def list_records(directory: Path) -> list[dict[str, Any]]:
    output = run_varco(directory, "audit", "--json", "--limit", "1000")
    return [json.loads(line) for line in output.splitlines()]
