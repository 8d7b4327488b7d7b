"""Removes credentials, and whatever else a project asks, from a request before anything stores it."""

import re
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import hyperscan
import polars as pl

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
    ]
)
_JWT = r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*"
_BEARER = r"[A-Za-z0-9._~+/-]*[0-9][A-Za-z0-9._~+/-]{7,}=*|[A-Za-z0-9._~+/-]{20,}=*"
_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
_QUOTE = r"""\\*["']"""

# Each rule keeps its first group. No rule takes a quote or leaves half an escape, so JSON stays valid.
_RULES = (
    # A text in JSON may follow an escape such as \n, which hides the start of a word.
    rf"(^|[^A-Za-z0-9_]|\\[nrt])(?:{_FORMATS}|{_JWT})",
    rf"""(?i)((?:{_NAME}|["'](?:{_HEADER})){_QUOTE}\s*[:=]\s*{_QUOTE})(?:[^"'\\]|\\+[^"'\\])+""",
    rf"""(?i)((?:{_NAME})=(?:{_QUOTE})?|api[_-]?key: |authorization: (?:basic|token) )[^\s"'\\&,;)\]}}]{{6,}}""",
    rf"([Bb]earer )(?:{_BEARER})",
    r"""(://[^\s/:@"'\\]*:)[^\s/@"'\\]+(@)""",
    rf"({_PRIVATE_KEY})(?:[A-Za-z0-9+/=\s]|\\+[nr])+",
)

# Any text that a rule would change shows one of these, and so does a request that has not been decoded.
_SIGNS = (
    rf"""(?i)(?:{_NAME}|authorization|cookie)(?:[\x12=:]|{_QUOTE}\s*[:=]\s*{_QUOTE})""",
    _FORMATS,
    r"eyJ[A-Za-z0-9_-]{8}|earer [!-~]{8}|-----BEGIN",
    r"""://[^\s/:@"'\\]*:[^\s/@"'\\]+@""",
)


class _Scanner(threading.local):
    """Finds signs at the speed of memory, where the rules would take longer than all the rest of intake."""

    def __init__(self, signs: hyperscan.Database) -> None:
        self._signs, self._scratch = signs, hyperscan.Scratch(signs)

    def is_suspect(self, text: bytes) -> bool:
        found: list[object] = []
        self._signs.scan(text, lambda *match: found.append(match), scratch=self._scratch)
        return bool(found)


_compiled = hyperscan.Database()
_compiled.compile([sign.encode() for sign in _SIGNS], flags=hyperscan.HS_FLAG_SINGLEMATCH)
_SCANNER = _Scanner(_compiled)


def masked(body: bytes, privacy: Privacy) -> bytes:
    """A checked request with the same spans."""
    if not (privacy.patterns or privacy.keys or privacy.drop_content or _SCANNER.is_suspect(body)):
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
        texts = [getattr(*place) for place in self._places]
        rows = [row for row, text in enumerate(texts) if self._privacy.patterns or _SCANNER.is_suspect(text)]
        cleaned = as_text(pl.Series([texts[row] for row in rows], dtype=pl.Binary).to_arrow())
        for rule in _RULES if rows else ():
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
