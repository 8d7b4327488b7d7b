"""One replay of one case: what it is served, and what it is seen to do."""

import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import JsonValue

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.results import Doubt, Replay
from spanjury_sdk.cases.runs import Error, Message, ModelCall, Run, ToolCall, Value
from spanjury_sdk.replay.masking import masked
from spanjury_sdk.replay.options import Options
from spanjury_sdk.replay.recordings import RecordedReplies, RecordedResults, given_by, prompt_difference
from spanjury_sdk.replay.unserved import with_unserved_tools

MOST_STEPS = 1000
_MOST_DOUBTS = 20
_NO_RECORDING = "NoRecording"


class Outcome(Value):
    answer: str | None = None
    error: Error | None = None


class Export(NamedTuple):
    """An OTLP request of the code's own."""

    path: str
    content_type: str
    body: bytes


class Unserved(Exception):
    """The playback has noted why."""


class Playback:
    def __init__(self, case: Case, options: Options) -> None:
        self.case, self.options = case, options
        self.trace_id, self.span_id = secrets.token_hex(16), secrets.token_hex(8)
        self.began_ns = time.time_ns()
        self.outcome: Outcome | None = None
        self.doubts: list[Doubt] = []
        self.exports: list[Export] = []
        self.conversations: dict[str, tuple[Message, ...]] = {}
        """By the id of the response that ended each."""
        self.served_responses: set[str] = set()
        self.last_errors: dict[bytes, Error] = {}
        """By request."""
        self.served_tools: set[str] = set()
        self.call_ids: set[str] = set()
        self.live_outage: Doubt | None = None
        """Set while the live model's last word is one that says nothing of the code."""
        given = given_by(case)
        self._replies, self._results = RecordedReplies(case, given), RecordedResults(case, given)
        self._steps: list[ModelCall | ToolCall] = []
        self._went_live = options.model == "live"
        self._lock = threading.RLock()

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-01"

    def doubt(self, doubt: Doubt) -> None:
        with self._lock:
            is_new = doubt not in self.doubts
            if is_new and sum(each.kind == doubt.kind for each in self.doubts) < _MOST_DOUBTS:
                self.doubts.append(doubt)

    def refuse(self, doubt: Doubt, step: int | None = None) -> Unserved:
        self.doubt(doubt)
        if step is not None:
            self.finish(step, error=Error(type=_NO_RECORDING, message=doubt.reason))
        return Unserved(doubt.reason)

    def begin(self, call: ModelCall | ToolCall) -> int:
        with self._lock:
            if len(self._steps) >= MOST_STEPS:
                raise self.refuse(Doubt(kind="no_recording", reason=f"The run made more than {MOST_STEPS} calls."))
            self._steps.append(call)
            return len(self._steps) - 1

    def finish(self, step: int, **ending: object) -> None:
        with self._lock:
            self._steps[step] = self._steps[step].model_copy(update=ending)

    def reply(self, step: int, forms: Sequence[ModelCall]) -> ModelCall | None:
        """The recorded call that answers this one. None leaves it to the live model."""
        with self._lock:
            mode, asked = self.options.model, forms[0]
            found = None if mode == "live" else self._replies.find(forms)
            if mode != "recorded" and (not found or found.changes or found.again):
                self._went_live = True
                return None
            if not found:
                raise self.refuse(self._replies.missing(asked), step)
            self._replies.use(found, asked)
            if found.changes and not self.options.accept_prompt_changes:
                changes = " and ".join(found.changes)
                reason = f"The recorded reply cannot vouch for a change to {changes}. Replay with a live model."
                # Every later call of the run would tell the same.
                if not any(each.reason == reason for each in self.doubts):
                    shift = prompt_difference(found.call, asked)
                    self.doubt(Doubt(kind="prompt_changed", reason=reason, difference=shift))
            self.finish(
                step, **{name: value for name, value in found.call if name not in ("model", "messages", "tools")}
            )
            return found.call

    def result(self, step: int, asked: ToolCall, defaults: Mapping[str, JsonValue]) -> ToolCall:
        with self._lock:
            if not (found := self._results.take(asked, defaults)):
                raise self.refuse(self._results.missing(asked), step)
            self.finish(step, **{name: value for name, value in found if name not in ("arguments", "masked")})
            return found

    def blocked(self, what: str, remedy: str) -> None:
        self.doubt(Doubt(kind="network_blocked", reason=f"The code tried to {what}. {remedy}"))

    def replay(self) -> Replay:
        with self._lock:
            outcome = self.outcome or Outcome()
            served = self.served_tools | {step.name for step in self._steps if isinstance(step, ToolCall)}
            steps = tuple(with_unserved_tools(self._steps, served, self.case.recording.tool_calls))
            replay = Replay(
                case_id=self.case.id,
                case_version=self.case.version,
                trace_id=self.trace_id,
                run=Run(steps=steps, answer=outcome.answer, error=outcome.error),
                doubts=(*self.doubts, *filter(None, [self.live_outage])),
                model="live" if self._went_live else "recorded",
            )
        told = replay.model_dump_json()
        return replay if (kept := masked(told)) == told else Replay.model_validate_json(kept)
