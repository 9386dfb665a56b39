"""The fixtures of the Python package's tests. `tests/e2e/embedding/python.rs` runs them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import varco
from provider import Provider
from support import SHOP

os.environ.update(
    OPENAI_API_KEY="unused", OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false"
)


@pytest.fixture
def provider() -> Iterator[Provider]:
    with Provider() as server:
        yield server


@pytest.fixture(scope="session")
def guard() -> Iterator[varco.Guard]:
    with varco.Guard.from_toml(SHOP) as guard:
        yield guard


@pytest.fixture
def assistant(
    request: pytest.FixtureRequest, guard: varco.Guard, provider: Provider, tmp_path: Path
) -> Any:
    """An instance of the `ShopAssistant` that the test's module imports."""
    return request.module.ShopAssistant(guard, provider.url, tmp_path)
