"""A support agent with a sub-agent, on real frameworks and under real tracing libraries.

    traced_agent.py TRACER FRAMEWORK COLLECTOR SESSION PROMPT...

Each prompt is one turn and one trace. The last answer is printed. Traces go to COLLECTOR alone.
"""

import contextlib
import json
import os
import sys
from importlib import import_module

tracer, framework, collector, session, *prompts = sys.argv[1:]
SYSTEM, EXPERT = "You are a shop's support agent.", "You know the shop's policies."
os.environ |= {"LANGSMITH_TRACING": "false", "LANGSMITH_ENDPOINT": collector, "LANGSMITH_API_KEY": "dummy"}


def open_telemetry():
    from opentelemetry import _logs, trace
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{collector}/v1/traces")))
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(f"{collector}/v1/logs")))
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)
    if tracer.endswith("-bare"):
        return lambda function: function
    return trace.get_tracer("shop").start_as_current_span("request", attributes={"session.id": session})


def unchanged(function):
    return function


as_turn = as_tool = wrap_client = unchanged
config, context = {}, contextlib.nullcontext()
if tracer.startswith("genai"):
    if "v2" not in tracer:
        os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    capture = {"genai-v2": "true", "genai-event-only": "event_only", "genai": "span_only"}
    if tracer in capture:
        os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = capture[tracer]
    as_turn = open_telemetry()
    if framework == "pydantic-ai":
        from pydantic_ai import Agent

        Agent.instrument_all()
    else:
        name = "openai_v2" if "v2" in tracer else "genai.openai"
        import_module(f"opentelemetry.instrumentation.{name}").OpenAIInstrumentor().instrument()
elif tracer == "openllmetry":
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    as_turn = open_telemetry()
    OpenAIInstrumentor().instrument()
elif tracer.startswith("openinference"):
    os.environ["OPENINFERENCE_HIDE_INPUTS"] = os.environ["OPENINFERENCE_HIDE_OUTPUTS"] = str(
        "silent" in tracer
    )
    as_turn = open_telemetry()
    instrumentors = {
        "anthropic": [("anthropic", "Anthropic")],
        "langchain": [("langchain", "LangChain")],
        "agents": [("openai_agents", "OpenAIAgents")],
        "llamaindex": [("llama_index", "LlamaIndex")],
    }.get(framework, [("openai", "OpenAI")])
    if framework == "agents":
        import_module("agents").set_trace_processors([])  # its default one uploads to OpenAI
    if tracer == "openinference-twice":
        instrumentors.append(("openai", "OpenAI"))
    for module, name in instrumentors:
        getattr(
            import_module(f"openinference.instrumentation.{module}"), f"{name}Instrumentor"
        )().instrument()
elif tracer == "langfuse":
    os.environ |= {"LANGFUSE_BASE_URL": collector, "LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}
    from langfuse import observe, propagate_attributes

    as_turn, as_tool, context = observe(), observe(as_type="tool"), propagate_attributes(session_id=session)
    if framework == "langchain":
        from langfuse.langchain import CallbackHandler

        as_tool, config = unchanged, {"callbacks": [CallbackHandler()]}
    else:
        import langfuse.openai  # noqa: F401 - patches the client
elif tracer == "langsmith":
    os.environ |= {"LANGSMITH_TRACING": "true", "LANGSMITH_DISABLE_RUN_COMPRESSION": "true"}
    from langsmith import traceable
    from langsmith.wrappers import wrap_openai as wrap_client

    if framework == "langchain":
        config = {"metadata": {"thread_id": session}}
    else:
        as_turn, as_tool = traceable(metadata={"session_id": session}), traceable(run_type="tool")


@as_tool
def get_order(number: int) -> str:
    """Look an order up."""
    return f"Order {number} was shipped on Monday."


@as_tool
def read_policy(topic: str) -> str:
    """Read a policy."""
    return f"The policy on {topic}: 30 days."


@as_tool
def ask_expert(question: str) -> str:
    """Ask the policy expert."""
    return new_agent(EXPERT, [read_policy])(question)


def schema(tool):
    ((name, kind),) = ((name, kind) for name, kind in tool.__annotations__.items() if name != "return")
    return {"type": "object", "properties": {name: {"type": "integer" if kind is int else "string"}}}


def on_chat(system, tools):
    from openai import OpenAI

    client, messages = wrap_client(OpenAI()), [{"role": "system", "content": system}]
    offered = [{"type": "function", "function": {"name": t.__name__, "parameters": schema(t)}} for t in tools]

    def ask(prompt):
        messages.append({"role": "user", "content": prompt})
        while True:
            reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=offered)
            messages.append((message := reply.choices[0].message).model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content
            for call in message.tool_calls:
                result = globals()[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return ask


def on_responses(system, tools):
    from openai import OpenAI

    client, items = wrap_client(OpenAI()), []
    offered = [{"type": "function", "name": tool.__name__, "parameters": schema(tool)} for tool in tools]

    def ask(prompt):
        items.append({"role": "user", "content": prompt})
        while True:
            reply = client.responses.create(model="gpt-4o", instructions=system, input=items, tools=offered)
            items.extend(item.model_dump(exclude_none=True) for item in reply.output)
            if not (calls := [item for item in reply.output if item.type == "function_call"]):
                return reply.output_text
            for call in calls:
                result = globals()[call.name](**json.loads(call.arguments))
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})

    return ask


def on_anthropic(system, tools):
    from anthropic import Anthropic

    client, messages = Anthropic(), []
    offered = [{"name": tool.__name__, "input_schema": schema(tool)} for tool in tools]

    def ask(prompt):
        messages.append({"role": "user", "content": prompt})
        while True:
            reply = client.messages.create(
                model="claude-sonnet-4-6", max_tokens=100, system=system, messages=messages, tools=offered
            )
            messages.append({"role": "assistant", "content": reply.content})
            if not (calls := [block for block in reply.content if block.type == "tool_use"]):
                return reply.content[-1].text
            results = [
                {"type": "tool_result", "tool_use_id": call.id, "content": globals()[call.name](**call.input)}
                for call in calls
            ]
            messages.append({"role": "user", "content": results})

    return ask


def on_langchain(system, tools):
    from langchain.agents import create_agent

    graph, messages = create_agent("openai:gpt-4o", tools, system_prompt=system), []

    def ask(prompt):
        own = config if system == SYSTEM else None
        messages[:] = graph.invoke({"messages": [*messages, ("user", prompt)]}, own)["messages"]
        return messages[-1].text

    return ask


def on_pydantic_ai(system, tools):
    import asyncio

    from pydantic_ai import Agent

    agent, messages = Agent("openai-chat:gpt-4o", instructions=system, tools=tools), []

    def ask(prompt):
        result = asyncio.run(agent.run(prompt, message_history=messages))
        messages[:] = result.all_messages()
        return result.output

    return ask


def on_agents(system, tools):
    import asyncio

    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    agent = Agent(name="agent", instructions=system, tools=list(map(function_tool, tools)))
    items = []

    def ask(prompt):
        agent.model = OpenAIResponsesModel("gpt-4o", AsyncOpenAI())  # a client belongs to one event loop
        result = asyncio.run(Runner.run(agent, [*items, {"role": "user", "content": prompt}]))
        items[:] = result.to_input_list()
        return result.final_output

    return ask


def on_llamaindex(system, tools):
    import asyncio

    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.llms.openai import OpenAI

    model = OpenAI(model="gpt-4o", api_base=os.environ["OPENAI_BASE_URL"], reuse_client=False)
    agent = FunctionAgent(llm=model, system_prompt=system, tools=tools, streaming=False)
    memory = ChatMemoryBuffer.from_defaults(tokenizer_fn=str.split)

    async def run(prompt):
        return str(await agent.run(prompt, memory=memory))

    return lambda prompt: asyncio.run(run(prompt))


new_agent = globals()[f"on_{framework.replace('-', '_')}"]
agent = new_agent(SYSTEM, [get_order, ask_expert])


@as_turn
def handle(question):
    return agent(question)


with context:
    print([handle(prompt) for prompt in prompts][-1])
if tracer == "langsmith":
    from langsmith.run_trees import get_cached_client

    get_cached_client().flush()
