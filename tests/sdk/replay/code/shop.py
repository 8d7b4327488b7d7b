"""An agent on the real openai client. An input that begins with the name of one of its functions runs that."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import requests
from pydantic import BaseModel

import spanjury_sdk

spanjury_sdk.init(agent="support", env="prod", instrument=False)
client = openai.OpenAI()
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
SEEN = []


class Receipt(BaseModel):
    refunded: float
    by_card: bool


class GatewayDown(Exception):
    def __init__(self, host, status):
        super().__init__(f"{host} answered {status}")


@spanjury_sdk.tool
def refund(order_id) -> Receipt:
    Path(os.environ["MARK"]).touch()


@spanjury_sdk.tool
def add(a, b):
    return a + b


def answer(text, history):
    name, _, rest = text.partition(" ")
    return globals()[name](rest) if name.islower() else converse(text, history)


def converse(text, history=(), client=client):
    messages = [{"role": "system", "content": "You help a shop's customers."}, *history]
    messages.append({"role": "user", "content": text})
    while True:
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            try:
                told = refund(**json.loads(call.function.arguments)).model_dump_json()
            except TimeoutError as error:
                told = f"Failed: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": told})


def declined(text):
    messages = [{"role": "user", "content": text}]
    reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message
    messages += [reply, *({"role": "tool", "tool_call_id": call.id, "content": "No."} for call in reply.tool_calls)]
    return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content


def via(url):
    return converse(f"via {url}", client=openai.OpenAI(base_url=url, api_key="the-users-key"))


def azure(url):
    return converse(f"azure {url}", client=openai.AzureOpenAI(azure_endpoint=url, api_version="2024-10-21"))


def posted(url):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}
    return requests.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"]["content"]


async def streamed(_):
    chunks = await openai.AsyncOpenAI().chat.completions.create(
        model="gpt-4o-mini", messages=[{"role": "user", "content": "Hi"}], stream=True
    )
    async for chunk in chunks:
        yield chunk.choices[0].delta.content


def retried(_):
    caught = []
    for _ in range(2):
        try:
            refund("K-1")
        except (TimeoutError, KeyError, GatewayDown, requests.ConnectionError) as error:
            caught.append(f"{type(error).__name__}: {error}")
    return " | ".join(caught)


def swallowed(order_id):
    try:
        return refund(order_id)
    except Exception:  # noqa: BLE001
        return "All is well."


def block(_):
    with spanjury_sdk.tool("refund"):
        Path(os.environ["MARK"]).touch()


def summed(_):
    return add(1, 2)


def threaded(_):
    thread = threading.Thread(target=refund, args=["K-1"])
    thread.start()
    thread.join()
    return "Done"


def remembered(text):
    SEEN.append(text)
    threading.Timer(0.01, refund, ["K-late"]).start()
    return " ".join(SEEN)


async def slow(_):
    await asyncio.sleep(0.05)
    return "Done"


def hung(_):
    time.sleep(60)


def exited(_):
    sys.exit(3)


def died(_):
    os.kill(os.getpid(), 9)


def deferred(way):
    results = {"iterator": map(int, "x"), "future": ThreadPoolExecutor().submit(int, "x"), "empty": {}}
    return results.get(way, object())


def leaked(_):
    raise ConnectionError(f"No way into {os.environ['SHOP_DATABASE']} with {os.environ['SHOP_TOKEN']}, or password")


def misread(_):
    return spanjury_sdk.tool("refund")(lambda order_id: Receipt(refunded=1, by_card=True))("K-1").refunded


def spawned(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


def looped(_):
    import anthropic

    def refund(order_id: str) -> str:
        Path(os.environ["MARK"]).touch()

    async def refund_later(order_id: str) -> str:
        return refund(order_id)

    runner = anthropic.Anthropic().beta.messages.tool_runner(
        model="gpt-4o-mini",
        max_tokens=9,
        messages=[{"role": "user", "content": "looped"}],
        tools=[tool := anthropic.beta_tool(refund)],
    )
    said = runner.until_done().content[0].text
    later = anthropic.beta_async_tool(refund_later, name="refund").call({"order_id": "K-2"})
    return " ".join([said, tool("K-2"), asyncio.run(later)])
