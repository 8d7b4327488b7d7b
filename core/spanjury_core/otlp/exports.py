"""An export request of either signal and encoding, as the protobuf spans that the pipeline takes."""

import json
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from spanjury_core.otlp import from_json
from spanjury_core.otlp.logs import as_attachments
from spanjury_core.otlp.requests import InvalidRequest


class Signal(StrEnum):
    TRACES = "traces"
    LOGS = "logs"


@dataclass(frozen=True)
class Export:
    body: bytes
    signal: Signal = Signal.TRACES
    is_json: bool = False

    def as_spans(self) -> tuple[bytes, Counter[str]]:
        """The request, and how many items were left out for each reason. Raises `InvalidRequest`."""
        body, unreadable = self.body, Counter[str]()
        if self.is_json:
            try:
                # orjson would refuse the half characters that JavaScript leaves when it cuts a string.
                document = json.loads(body or b"{}")
            except (ValueError, RecursionError) as error:
                raise InvalidRequest(f"The body is not valid JSON: {error}") from error
            body, unreadable = (from_json.logs if self.signal is Signal.LOGS else from_json.traces)(document)
        return as_attachments(body) if self.signal is Signal.LOGS else body, unreadable
