"""Guards a Pydantic AI agent.

agent = Agent(model, tools=tools, capabilities=[VarcoCapability(guard)])
"""

from ._capability import VarcoCapability

__all__ = ["VarcoCapability"]
