"""Removes credentials, and whatever else a project asks, from a request before anything stores it."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from spanjury_core import conventions
from spanjury_core.conventions.genai import MESSAGE_FIELDS
from spanjury_core.otlp.attributes import as_text
from spanjury_core.otlp.messages import DEEP
from spanjury_schemas.entities import Privacy

MASK = "[masked]"

# How the name of a credential ends. Headers must be the whole name, as other things end like them.
_NAME = (
    "api[_-]?key|secret(?:[_-]?key)?|(?:access|private|subscription)[_-]?key|password|passwd"
    "|(?:access|refresh|auth|id|session|bearer|api|security)[_-]?token"
)
_HEADER = "(?:proxy[_-])?authorization|(?:set[_-])?cookie"
_KEY = re.compile(f"(?i)(?:{_NAME}|(?:^|\\.)(?:{_HEADER}))$")

_FORMATS = "|".join(
    [
        r"sk-[A-Za-z0-9_-]{20,}",
        r"(?:[sr]k_(?:live|test)|gsk|hf|gh[pousr])_[A-Za-z0-9]{20,}",
        r"(?:github_pat_|glpat-|xox[abprs]-|xai-|pplx-|lsv2_|tk_live_)[A-Za-z0-9_-]{20,}",
        r"sj_[0-9a-f]{48}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"AIza[A-Za-z0-9_-]{35}",
        r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    ]
)
_BEARER = r"[A-Za-z0-9._~+/-]*[0-9][A-Za-z0-9._~+/-]{7,}=*|[A-Za-z0-9._~+/-]{20,}=*"
_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
_QUOTE = r"""\\*["']"""

# Each rule keeps its first group. No rule takes a quote or leaves half an escape, so JSON stays valid.
_RULES = (
    # A text in JSON may follow an escape such as \n, which hides the start of a word.
    rf"(^|[^A-Za-z0-9_]|\\[nrt])(?:{_FORMATS})",
    rf"""(?i)((?:{_NAME}|["'](?:{_HEADER})){_QUOTE}\s*[:=]\s*{_QUOTE})(?:[^"'\\]|\\+[^"'\\])+""",
    rf"""(?i)((?:{_NAME})=(?:{_QUOTE})?|api[_-]?key: |authorization: (?:basic|token) )[^\s"'\\&,;)\]}}]{{6,}}""",
    rf"([Bb]earer )(?:{_BEARER})",
    r"""(://[^\s/:@"'\\]*:)[^\s/@"'\\]+(@)""",
    rf"({_PRIVATE_KEY})(?:[A-Za-z0-9+/=\s]|\\+[nr])+",
)

# One of these is in any request that a rule would change. Each starts with few enough literals to be fast.
_SIGNS = (
    f"{_FORMATS}|[Bb]earer (?:{_BEARER})|{_PRIVATE_KEY}",
    r"""(?i-u)(?:key|ken|cret|word|swd|ization|okie)(?:[\x12=:]|\\*["']\s*[:=]\s*\\*["'])""",
    r"""://[^\s/:@"'\\]*:[^\s/@"'\\]+@""",
)


def masked(body: bytes, privacy: Privacy) -> bytes:
    """A checked request with the same spans."""
    if not (privacy.patterns or privacy.keys or privacy.drop_content or _may_hold_credentials(body)):
        return body
    request = DEEP["Request"].FromString(body)
    walk = _Walk(privacy)
    for resource in request.resource_spans:
        walk.pairs(resource.resource.attributes)
        for scope in resource.scope_spans:
            walk.pairs(scope.scope.attributes)
            for span in scope.spans:
                walk.span(span)
    walk.mask_texts()
    return bytes(request.SerializeToString())


def _may_hold_credentials(body: bytes) -> bool:
    """Searches the undecoded request as one text, which takes a tenth of the time of walking it."""
    ascii_only = pa.py_buffer(np.minimum(np.frombuffer(body, np.uint8), 127))
    whole = pl.Series(pa.LargeStringArray.from_buffers(1, pa.py_buffer(np.array([0, len(body)])), ascii_only))
    return any(whole.str.contains(sign).item() for sign in _SIGNS)


class _Walk:
    """Masks by key as it goes, and gathers the other texts to be searched as one column."""

    def __init__(self, privacy: Privacy) -> None:
        self._privacy = privacy
        self._is_secret: Callable[[bytes], bool] = cache(self._names_a_secret)
        self._places: list[tuple[Any, str]] = []

    def _names_a_secret(self, key: bytes) -> bool:
        name = key.decode(errors="replace")
        return bool(_KEY.search(name)) or any(
            pl.Series([name]).str.contains(each).item() for each in self._privacy.keys
        )

    def span(self, span: Any) -> None:
        self._places.append((span, "name"))
        if span.status.message:
            self._places.append((span.status, "message"))
        if self._privacy.drop_content:
            _drop(span.attributes, conventions.is_content)
            for event in span.events:
                _drop(event.attributes, lambda key: key in MESSAGE_FIELDS or conventions.is_content(key))
        for holder in (span, *span.events, *span.links):
            self.pairs(holder.attributes)

    def pairs(self, pairs: Any) -> None:
        for pair in pairs:
            if self._is_secret(pair.key):
                pair.value.text = MASK.encode()
            else:
                self._value(pair.value)

    def _value(self, value: Any) -> None:
        match value.WhichOneof("kind"):
            case "text":
                self._places.append((value, "text"))
            case "pairs":
                self.pairs(value.pairs.values)
            case "array":
                for item in value.array.values:
                    self._value(item)

    def mask_texts(self) -> None:
        texts = as_text(pl.Series([getattr(*place) for place in self._places], dtype=pl.Binary).to_arrow())
        suspect = pl.any_horizontal(pl.first().str.contains(each) for each in (*_SIGNS, *self._privacy.patterns))
        rows = texts.to_frame().select(suspect).to_series().arg_true()
        cleaned = texts.gather(rows)
        for rule in _RULES:
            cleaned = cleaned.str.replace_all(rule, f"${{1}}{MASK}${{2}}")
        for pattern in self._privacy.patterns:
            cleaned = cleaned.str.replace_all(pattern, MASK)
        for row, text in zip(rows, cleaned.cast(pl.Binary).to_list(), strict=True):
            holder, field = self._places[row]
            setattr(holder, field, text)


def _drop(pairs: Any, unwanted: Callable[[str], bool]) -> None:
    for number in reversed(range(len(pairs))):
        if unwanted(pairs[number].key.decode(errors="replace")):
            del pairs[number]
