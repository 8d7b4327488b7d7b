"""Stands in for an agent's HTTP endpoint, on loopback.

A script maps each `Heard` to a text, to a `Does`, or to the model server's `Garbage` (any 200), `Status`, `Slow`,
`Hang` or `Drop`. It runs in the server's thread, and may be async.
"""

import asyncio
import inspect
import time
from dataclasses import dataclass

from aiohttp import web

from spanjury_schemas.scenarios import Endpoint, endpoint_id
from tests.support.model_server import Slow, ThreadedServer, misbehave
from tests.support.spans import REMOTE_PARENT, Run


@dataclass(frozen=True)
class Heard:
    body: dict
    headers: dict
    """By their names in any letter case."""

    @property
    def message(self):
        return self.body["message"]

    def run(self):
        """Builds spans that continue the request's trace, and `parent_id` names the span that they are under."""
        _, trace_id, parent_id, _ = self.headers["traceparent"].split("-")
        run = Run(began=time.time_ns())
        run.id, run.trace_id, run.parent_id = trace_id, bytes.fromhex(trace_id), bytes.fromhex(parent_id)
        return run


@dataclass(frozen=True)
class Does:
    """A reply, with spans that name their own agent and conversation, and say that they are from production."""

    text: str
    tools: tuple = ()
    failing_tools: tuple = ()

    def spans(self, heard):
        run = heard.run()
        run.chat()
        for name in (*self.tools, *self.failing_tools):
            run.tool(name, error="timed out" if name in self.failing_tools else None)
        own = {"deployment.environment.name": "production", "tenant.id": "acme", "service.version": "own"}
        run.root(own, agent="inner", conversation="own", parent=run.parent_id, flags=REMOTE_PARENT)
        return run.spans


class AgentServer(ThreadedServer):
    """With `exports_to`, a project's client, it exports its spans before it replies. Else they gather in `spans`."""

    def __init__(self, script=lambda heard: f"You said: {heard.message}", exports_to=None):
        super().__init__()
        self.script, self.heard, self.spans, self._project = script, [], [], exports_to
        self.in_flight = self.most_in_flight = 0
        self.url = f"http://127.0.0.1:{self.port}/chat"

    def settings(self, agent="support", **fields):
        """The body for `POST /api/v1/endpoints`."""
        return {"agent": agent, "url": self.url} | fields

    def endpoint(self, agent="support", **fields):
        return Endpoint(id=endpoint_id(agent), **self.settings(agent, **fields))

    def routes(self):
        return [web.post("/chat", self._answer)]

    async def _answer(self, http_request):
        self.heard.append(heard := Heard(await http_request.json(), http_request.headers))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            outcome = self.script(heard)
            return await self._act(await outcome if inspect.isawaitable(outcome) else outcome, heard, http_request)
        finally:
            self.in_flight -= 1

    async def _act(self, outcome, heard, http_request):
        match outcome:
            case str():
                return web.json_response({"reply": outcome})
            case Does():
                if self._project:
                    await asyncio.to_thread(self._project.send_spans, *outcome.spans(heard))
                else:
                    self.spans += outcome.spans(heard)
                return web.json_response({"reply": outcome.text})
            case Slow(seconds, then):
                await asyncio.sleep(seconds)
                return await self._act(then, heard, http_request)
        return await misbehave(outcome, http_request)
