"""`spanjury tail`: prints a server's verdicts as they land."""

import time
from collections.abc import Iterator

import httpx
from httpx_sse import EventSource
from rich.console import Console
from rich.text import Text

from spanjury.client import refusal
from spanjury_schemas.events import VerdictReached
from spanjury_schemas.words import Verdict

_COLOURS = {
    Verdict.FAIL: "bold red",
    Verdict.PASS: "green",
    Verdict.UNGRADED: "yellow",
    Verdict.PENDING: "dim",
}


def tail(http: httpx.Client, filters: dict[str, str], *, as_json: bool) -> None:
    console = Console(soft_wrap=True, highlight=False)
    for event in follow(http, filters):
        if as_json:
            print(event, flush=True)
        else:
            console.print(_line(VerdictReached.model_validate_json(event)))


def follow(http: httpx.Client, filters: dict[str, str]) -> Iterator[str]:
    """Each event's JSON. Once connected, it rides out restarts of the server and misses nothing."""
    headers: dict[str, str] = {}
    while True:
        try:
            with http.stream("GET", "/api/v1/verdicts/stream", params=filters, headers=headers) as response:
                if response.status_code < 500 and not response.is_success:
                    raise refusal(response)
                for event in EventSource(response.raise_for_status()).iter_sse():
                    headers["Last-Event-ID"] = event.id or headers.get("Last-Event-ID", "")
                    if event.data:
                        yield event.data
        except httpx.HTTPError:
            if "Last-Event-ID" not in headers:
                raise
        time.sleep(1)


def _line(event: VerdictReached) -> Text:
    data = event.data
    was = f"  (was {data.previous_verdict})" if data.previous_verdict not in (None, data.verdict) else ""
    line = Text.assemble(
        (f"{event.time.astimezone():%H:%M:%S}  ", "dim"),
        (f"{data.verdict.upper():<8}", _COLOURS[data.verdict]),
        _inert(f"  {data.agent or '-'}  {data.env or '-'}  {data.subject_type} {data.subject_id}{was}"),
    )
    for failure in data.failures:
        advisory = " (advisory)" if failure.advisory else ""
        line.append(f"\n{'':20}{failure.evaluator}{advisory}: {_inert(failure.reason)}", "dim")
    return line


def _inert(text: str) -> str:
    """Trace text must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else " " for character in text)
