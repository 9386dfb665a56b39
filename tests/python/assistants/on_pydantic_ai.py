"""The shop assistant on Pydantic AI."""

from collections.abc import AsyncIterable
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, messages
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from varco.adapters.pydantic_ai import VarcoCapability

from .base import Answer, Assistant, Customer


class ShopAssistant(Assistant):
    def create_model(self) -> Model:
        provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=self.url, max_retries=0))
        model_class = OpenAIChatModel if self.api == "chat" else OpenAIResponsesModel
        return model_class("scripted", provider=provider)

    def create_agent(self) -> Agent[Any, Any]:
        return Agent(
            self.create_model(),
            instructions=self.instructions,
            tools=self.list_tools(),
            output_type=[Customer if self.is_structured else str, DeferredToolRequests],
            capabilities=[VarcoCapability(self.guard, caller=self.caller, **self.adapter_options)],
        )

    async def send_message(self, message: str, image_url: str | None) -> None:
        prompt = [message, messages.ImageUrl(image_url)] if image_url else message
        await self._run_agent("history.json", user_prompt=prompt)

    async def resume_run(self, answer: Answer) -> None:
        # The framework needs an answer. With `approver=None`, Varco ignores it.
        if answer is None:
            self.adapter_options["approver"] = None
        await self.resume_with(answer != "reject")

    async def resume_with(self, approval: Any) -> None:
        call_ids = (self.directory / "calls.txt").read_text().split()
        results = DeferredToolResults(approvals=dict.fromkeys(call_ids, approval))
        await self._run_agent("paused.json", deferred_tool_results=results)

    async def _run_agent(self, history_name: str, **options: Any) -> None:
        path = self.directory / history_name
        history = messages.ModelMessagesTypeAdapter.validate_json(
            path.read_bytes() if path.exists() else "[]"
        )
        handler = self._handle_events if self.is_streamed else None
        result = await self.create_agent().run(
            message_history=history, event_stream_handler=handler, **options
        )
        self.add_event(result.all_messages_json())
        (self.directory / "history.json").write_bytes(result.all_messages_json())
        if isinstance(result.output, DeferredToolRequests):
            call_ids = [call.tool_call_id for call in result.output.approvals]
            self.turn.approval_ids = [result.output.metadata[id]["approval_id"] for id in call_ids]
            (self.directory / "calls.txt").write_text(" ".join(call_ids))
            (self.directory / "paused.json").write_bytes(result.all_messages_json())
        else:
            self.turn.output = result.output

    async def _handle_events(self, _: Any, events: AsyncIterable[Any]) -> None:
        async for event in events:
            match event:
                case messages.PartStartEvent(part=messages.TextPart(content=text)):
                    self.add_event(event, text)
                case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                    self.add_event(event, text)
                case _:
                    self.add_event(event)
