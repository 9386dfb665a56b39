"""The same shop assistant on each framework."""

import importlib
from pathlib import Path
from typing import Any

import varco

from .base import Assistant

FRAMEWORKS = ("openai_agents", "langchain", "pydantic_ai")


def create_assistant(
    framework: str, guard: varco.Guard, url: str, directory: Path, **options: Any
) -> Assistant:
    module = importlib.import_module(f"{__name__}.on_{framework}")
    assistant: Assistant = module.ShopAssistant(guard, url, directory, **options)
    return assistant
