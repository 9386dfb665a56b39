"""Adds a guard to an agent framework: `openai_agents`, `langchain` or `pydantic_ai`.

Each module imports its framework, which the extra of the same name installs.
"""

from ._options import AdapterOptions, AgentOptions

__all__ = ["AdapterOptions", "AgentOptions"]
