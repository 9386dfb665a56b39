"""The shop assistant on the OpenAI Agents SDK."""

from typing import Any

import agents
from openai import AsyncOpenAI
from varco.adapters.openai_agents import GuardedRunner, get_holds

from .base import Answer, Assistant, Customer


class ShopAssistant(Assistant):
    def create_model(self) -> agents.Model:
        client = AsyncOpenAI(base_url=self.url, max_retries=0)
        if self.api == "chat":
            return agents.OpenAIChatCompletionsModel("scripted", client)
        return agents.OpenAIResponsesModel("scripted", client)

    def create_agent(self) -> agents.Agent[Any]:
        return agents.Agent(
            name="shop",
            instructions=self.instructions,
            model=self.create_model(),
            tools=[agents.function_tool(tool) for tool in self.list_tools()],
            output_type=Customer if self.is_structured else None,
        )

    async def send_message(self, message: str, image_url: str | None) -> None:
        content = [
            {"type": "input_text", "text": message},
            {"type": "input_image", "image_url": image_url},
        ]
        run_input = [{"role": "user", "content": content}] if image_url else message
        await self._run_agent(self.create_agent(), run_input)

    async def resume_run(self, answer: Answer) -> None:
        agent = self.create_agent()
        saved_state = (self.directory / "state.json").read_text()
        state = await agents.RunState.from_string(agent, saved_state)
        for interruption in state.get_interruptions():
            if answer == "approve":
                state.approve(interruption)
            elif answer == "reject":
                state.reject(interruption)
        await self._run_agent(agent, state)

    async def _run_agent(self, agent: agents.Agent[Any], run_input: Any) -> None:
        runner = GuardedRunner(self.guard, **self.adapter_options)
        session = agents.SQLiteSession("shop", self.directory / "session.db")
        result: Any
        if self.is_streamed:
            result = await runner.run_streamed(
                agent, run_input, caller=self.caller, session=session
            )
            async for event in result.stream_events():
                data = event.data if event.type == "raw_response_event" else None
                is_text = data is not None and data.type == "response.output_text.delta"
                self.add_event(event, data.delta if data and is_text else None)
        else:
            result = await runner.run(agent, run_input, caller=self.caller, session=session)
        self.add_event((result.raw_responses, await session.get_items()))
        self.turn.output = result.final_output
        if result.interruptions:
            holds = get_holds(result)
            self.turn.approval_ids = [
                str(holds[item.call_id].approval_id) for item in result.interruptions
            ]
            (self.directory / "state.json").write_text(result.to_state().to_string())
