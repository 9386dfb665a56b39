"""Guards the OpenAI Agents SDK.

runner = GuardedRunner(guard)
result = await runner.run(agent, message, caller=varco.Caller(user="u-1"))
"""

from ._runner import GuardedRunner, get_holds

__all__ = ["GuardedRunner", "get_holds"]
