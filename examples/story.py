"""The steps of docs/tutorial.md, for the demo and its test."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import toy_model

SOURCE = Path(__file__).with_name("refund_agent.py")
AGENT = "refunds"
BUG = """\
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
"""
FIX = """\
            try:
                result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            except TimeoutError:
                return "Sorry, the bank has not confirmed your refund. We will check it and write to you today."
"""


class Story:
    """Works on a copy of an agent's file in `folder`. `api` is an admin's client for /api/v1."""

    def __init__(self, api, url, key, folder, source=SOURCE):
        self._api, self._file, self._buggy = api, folder / "agent.py", source.read_text()
        inherited = {
            name: text for name, text in os.environ.items() if not name.startswith(("SPANJURY_", "OTEL_", "GITHUB_"))
        }
        own = {"SPANJURY_URL": url, "SPANJURY_API_KEY": key, "SPANJURY_AGENT": AGENT, "OPENAI_API_KEY": "none"}
        self._variables = inherited | own | {"PYTHONDONTWRITEBYTECODE": "1"}
        self.revert()

    def revert(self):
        self._file.write_text(self._buggy)

    def mend(self, bug=BUG, fix=FIX):
        self._file.write_text(self._buggy.replace(bug, fix))

    def serve_customers(self, **variables):
        with toy_model.server() as model:
            threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
            served = self._python("agent.py", OPENAI_BASE_URL=f"http://127.0.0.1:{model.server_port}/v1", **variables)
            model.shutdown()
        if served.returncode:
            raise RuntimeError(served.stdout)

    def cluster(self):
        for _ in range(200):
            if clusters := self._api.get("clusters", params={"agent": AGENT, "env": "prod"}).json()["items"]:
                return clusters[0]
            time.sleep(0.3)
        raise TimeoutError("The agent's failures have formed no cluster.")

    def promote(self, cluster):
        return self._api.post("cases", json={"cluster_id": cluster["id"]}).raise_for_status().json()

    def gate(self, commit, *options, **variables):
        """The model is gone by now, so its replies can only come from the case."""
        return self._python(
            "-m", "spanjury_sdk.ci", "replay", "agent:answer", "--commit", commit, *options, **variables
        )

    def _python(self, *arguments, **variables):
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=self._file.parent,
            env=self._variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
