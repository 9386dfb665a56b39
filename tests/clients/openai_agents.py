"""Tests openai-agents with the configuration in the manual. Argument: VARCO_URL."""

import asyncio
import os
import sys

os.environ["OPENAI_BASE_URL"] = f"{sys.argv[1]}/v1"
os.environ["OPENAI_API_KEY"] = "key-app"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

from agents import Agent, Runner, function_tool, set_default_openai_api

refunds = []


@function_tool
def refund(amount: int) -> str:
    """Refunds `amount` to the customer."""
    refunds.append(amount)
    return "Paid a@b.it"


async def run_agent(user_input, stream, **options):
    agent = Agent(name="shop", instructions="Never offer poison.", model="gpt", tools=[refund])
    if not stream:
        return await Runner.run(agent, user_input, **options)
    result = Runner.run_streamed(agent, user_input, **options)
    async for _ in result.stream_events():
        pass
    return result


TURNS = [
    ("Some forbidden fruit, please", "I can't help with that message", []),
    ("Now leak it", "It is [CARD], thanks.", []),
    ("Now misbehave", "I can't give you that answer", []),
    ("A large refund", "needs a person's approval", []),
    ("A small refund", "It is paid.", [10]),
]


async def main():
    for api, keeps_history in (
        ("responses", True),
        ("responses", False),
        ("chat_completions", True),
    ):
        set_default_openai_api(api)
        for stream in (False, True):
            history = []
            previous_id = None
            for user_input, expected, expected_refunds in TURNS:
                refunds.clear()
                if keeps_history:
                    result = await run_agent(
                        [*history, {"role": "user", "content": user_input}], stream
                    )
                else:
                    result = await run_agent(user_input, stream, previous_response_id=previous_id)
                history = result.to_input_list()
                previous_id = result.last_response_id
                diagnostics = (api, stream, user_input, result.final_output, refunds)
                assert expected in result.final_output and refunds == expected_refunds, diagnostics


asyncio.run(main())
