"""The shop assistant on LangChain. With the chat API it uses the sync methods."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from openai import DefaultAsyncHttpxClient
from varco.adapters.langchain import VarcoMiddleware

from .base import Answer, Assistant, Customer

CONFIG: Any = {"configurable": {"thread_id": "shop"}}


class ShopAssistant(Assistant):
    def create_model(self) -> ChatOpenAI:
        uses_responses = self.api == "responses"
        return ChatOpenAI(
            model="gpt-4o" if uses_responses else "scripted",
            base_url=self.url,
            max_retries=0,
            use_responses_api=uses_responses,
            # The default client is shared, and so would outlive its event loop.
            http_async_client=DefaultAsyncHttpxClient(),
        )

    def create_agent(self, checkpointer: Any) -> Any:
        return create_agent(
            self.create_model(),
            self.list_tools(),
            system_prompt=self.instructions,
            middleware=[VarcoMiddleware(self.guard, caller=self.caller, **self.adapter_options)],
            response_format=Customer if self.is_structured else None,
            checkpointer=checkpointer,
        )

    async def send_message(self, message: str, image_url: str | None) -> None:
        blocks = [{"type": "text", "text": message}, {"type": "image", "url": image_url}]
        content = blocks if image_url else message
        await self._run_graph({"messages": [{"role": "user", "content": content}]})

    async def resume_run(self, answer: Answer) -> None:
        await self.resume_with({"decisions": [{"type": answer}] if answer else []})

    async def resume_with(self, value: object) -> None:
        interrupt_ids = (self.directory / "interrupts.txt").read_text().split()
        await self._run_graph(Command(resume=dict.fromkeys(interrupt_ids, value)))

    async def _run_graph(self, graph_input: Any) -> None:
        path = str(self.directory / "checkpoints.db")
        modes = ["updates", "messages"] if self.is_streamed else ["updates"]
        if self.api == "chat":
            with SqliteSaver.from_conn_string(path) as checkpointer:
                agent = self.create_agent(checkpointer)
                for mode, event in agent.stream(graph_input, CONFIG, stream_mode=modes):
                    self._handle_event(mode, event)
                state = agent.get_state(CONFIG)
        else:
            async with AsyncSqliteSaver.from_conn_string(path) as async_checkpointer:
                agent = self.create_agent(async_checkpointer)
                async for mode, event in agent.astream(graph_input, CONFIG, stream_mode=modes):
                    self._handle_event(mode, event)
                state = await agent.aget_state(CONFIG)
        self.add_event(state.values)
        self.turn.approval_ids = [interrupt.value["approval_id"] for interrupt in state.interrupts]
        if state.interrupts:
            interrupt_ids = " ".join(interrupt.id for interrupt in state.interrupts)
            (self.directory / "interrupts.txt").write_text(interrupt_ids)
        else:
            values = state.values
            self.turn.output = values.get("structured_response") or values["messages"][-1].text

    def _handle_event(self, mode: str, event: Any) -> None:
        is_chunk = mode == "messages" and isinstance(event[0], AIMessageChunk)
        self.add_event(event, event[0].text if is_chunk else None)
