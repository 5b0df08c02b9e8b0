"""Agents on the openai and anthropic SDKs, which know nothing of nofluke."""

import json
from functools import cache

from anthropic import Anthropic
from openai import AsyncOpenAI, OpenAI

at_import = OpenAI()
async_client = AsyncOpenAI()
cached = cache(Anthropic)


def lookup(order):
    return f"{order} left the depot"


def chat(question):
    messages = [{"role": "user", "content": question}]
    while (
        reply := at_import.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
    ).tool_calls:
        (call,) = reply.tool_calls
        result = lookup(**json.loads(call.function.arguments))
        messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return reply.content


async def chat_stream(question):
    messages = [{"role": "user", "content": question}]
    while True:
        text, arguments, call_id = "", "", None
        async for chunk in await async_client.chat.completions.create(
            model="gpt-4o", messages=messages, stream=True
        ):
            delta = chunk.choices[0].delta  # This fails on a chunk that has only `usage`.
            text += delta.content or ""
            for piece in delta.tool_calls or []:
                arguments, call_id = arguments + piece.function.arguments, call_id or piece.id
        if call_id is None:
            return text
        call = {"id": call_id, "type": "function", "function": {"name": "lookup", "arguments": arguments}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": lookup(**json.loads(arguments))})


def responses(question, stream=False):
    items = [{"role": "user", "content": question}]
    while True:
        reply = at_import.responses.create(model="gpt-4o", input=items, stream=stream)
        if stream:
            reply = list(reply)[-1].response
        if reply.output_text:
            return reply.output_text
        (call,) = reply.output
        result = lookup(**json.loads(call.arguments))
        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]


def messages(question, stream=False):
    history = [{"role": "user", "content": question}]
    while True:
        request = {"model": "claude-sonnet-5-5", "max_tokens": 100, "messages": history}
        if stream:
            with cached().messages.stream(**request) as events:
                (block,) = events.get_final_message().content
        else:
            (block,) = cached().messages.create(**request).content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": lookup(**block.input)}
        history += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


WAYS = {
    "chat": chat,
    "chat_stream": chat_stream,
    "responses": responses,
    "responses_stream": lambda question: responses(question, stream=True),
    "messages": messages,
    "messages_stream": lambda question: messages(question, stream=True),
}


def answer(asked):
    return WAYS[asked["way"]](f"Where is order {asked['order']}?")
