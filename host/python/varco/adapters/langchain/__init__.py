"""Guards a LangChain agent.

agent = create_agent(model, tools, middleware=[VarcoMiddleware(guard)])
"""

from ._middleware import VarcoMiddleware

__all__ = ["VarcoMiddleware"]
