"""Replaces a case's personal data, in the same way wherever it occurs, so that the case still replays."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.runs import Value
from spanjury_sdk.cases.spotting import Kind, by_form, fits, kind_under, pairs_in
from spanjury_sdk.cases.stand_ins import StandIns, bare

V = TypeVar("V", bound=Value)

# The fields that hold what was said and sent. The rest name tools, models and calls, which must stay as they are.
_CONTENT = {
    *("title", "input", "text", "answer", "message", "arguments", "result", "reported_error", "user_id"),
    *("contains", "lacks", "phrases"),
}
_WORD = "0-9A-Za-z\u00c0-\u024f\u0370-\u052f"
_TOKEN = re.compile(rf"\\[nrt]|\\u[0-9a-f]{{4}}|[{_WORD}]+|\S")
_INSIDE_WORD = re.compile(f"(?<=[{_WORD}])[{_WORD}]")
_NATIONAL_DIGITS = 10


class Replacement(Value):
    kind: Kind
    original: str
    replacement: str
    in_instructions: bool = False
    """If the code has it written in its prompt, keep it, or a replay will find the prompt changed."""


def without_personal_data(
    case: Case, patterns: Sequence[str] = (), keep: Collection[str] = ()
) -> tuple[Case, list[Replacement]]:
    """What matches `patterns` is replaced too, and the values in `keep` are not. A bad pattern is a `ValueError`."""
    calls = [*case.recording.model_calls, *case.further_replies]
    instructions = "\n".join({each.text: 0 for call in calls for each in call.messages if each.role == "system"})
    finder = _Finder(
        list(map(_compiled, patterns)), {*keep, case.agent, *(each.name for each in case.recording.tool_calls)}
    )
    finder.note("identifier", case.source.user_id or "")
    # What people edit comes last, so that an edit changes no other stand-in.
    for part in (case.model_copy(update={"title": "", "assertions": ()}), case):
        _mapped(part, finder.search)
    found, own_words = list(finder.found.values()), set(_TOKEN.findall(instructions))
    spellings = {
        spelling: (stand_in, each)
        for each in found
        for spelling, stand_in in _other_spellings(each)
        if spelling not in own_words and spelling not in keep
    }
    swapper = _Swapper(spellings | {each.original: (each.replacement, each) for each in found})
    swapper.swapped(instructions)
    in_instructions = set(swapper.used)
    clean = _mapped(case, swapper.swapped)
    return clean, [
        each.model_copy(update={"in_instructions": each in in_instructions}) for each in found if each in swapper.used
    ]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"The pattern {pattern!r} is no regular expression: {error}.") from error


def _mapped(value: V, change: Callable[[Any], Any]) -> V:
    def changed(name: str, field: Any) -> Any:
        if isinstance(field, tuple):
            return tuple(changed(name, each) for each in field)
        return _mapped(field, change) if isinstance(field, Value) else change(field) if name in _CONTENT else field

    return value.model_copy(update={name: changed(name, field) for name, field in value})


class _Finder:
    def __init__(self, patterns: Sequence[re.Pattern[str]], kept: Collection[str]) -> None:
        self.found: dict[str, Replacement] = {}
        self._patterns, self._kept, self._stand_ins = patterns, kept, StandIns()
        self._search_text = cache(self._search_new_text)

    def search(self, value: Any, under: Kind | None = None) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self._search_text(key)
                self.search(inner, kind_under(key, under))
        elif isinstance(value, list):
            for inner in value:
                self.search(inner, under)
        elif isinstance(value, str):
            self._search_text(value)
        if under and type(value) in (str, int):
            self.note(under, str(value).strip())

    def note(self, kind: Kind, value: str) -> None:
        if fits(kind, value):
            self._search_text(value)
            self._add(kind, value)

    def _search_new_text(self, text: str) -> None:
        for kind, value in by_form(text):
            self._add(kind, value)
        for pattern in self._patterns:
            for found in pattern.finditer(text):
                self._add("pattern", found[0], pattern)
        for key, inner in pairs_in(text):
            self.search(inner, kind_under(key, None))

    def _add(self, kind: Kind, value: str, pattern: re.Pattern[str] | None = None) -> None:
        if value in self.found or value in self._kept or not bare(value):
            return
        made: str = getattr(self._stand_ins, "words" if kind in ("name", "address", "pattern") else kind)(value)
        # A pattern such as `EMP-\d+` has letters that the code looks for.
        if pattern and not pattern.fullmatch(made) and pattern.fullmatch(other := self._stand_ins.numbers(value)):
            made = made if other == value else other
        self.found[value] = Replacement(kind=kind, original=value, replacement=made)


def _other_spellings(found: Replacement) -> Iterator[tuple[str, str]]:
    """What code, or a model, makes of a value."""
    pairs = [(found.original, found.replacement)]
    if found.kind == "name":
        words = (re.findall(r"[^\W_]+", each) for each in pairs[0])
        pairs += [pair for pair in zip(*words, strict=True) if len(pair[0]) > 2]
    elif found.kind in ("phone", "card", "iban"):
        pairs.append(plain := (bare(found.original), bare(found.replacement)))
        if found.kind == "phone":
            pairs.append((plain[0][-_NATIONAL_DIGITS:], plain[1][-_NATIONAL_DIGITS:]))
    forms: list[Callable[[str], str]] = [
        str.upper,
        str.title,
        str.lower,
        quote,
        lambda text: json.dumps(text)[1:-1],
        str,
    ]
    return ((form(original), form(stand_in)) for original, stand_in in pairs for form in forms)


class _Swapper:
    """Looks values up by their first word, so that its time does not grow with their number."""

    def __init__(self, spellings: dict[str, tuple[str, Replacement]]) -> None:
        self.used: set[Replacement] = set()
        self._spellings = spellings
        lengths = defaultdict(set)
        for spelling in spellings:
            if first := _TOKEN.search(spelling):
                lengths[first[0]].add((len(spelling), first.start()))
        self._lengths = {token: sorted(each, reverse=True) for token, each in lengths.items()}
        self._swap_text = cache(self._swap_new_text)

    def swapped(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._swap_text(key): self.swapped(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.swapped, value))
        if type(value) is int:
            return int(text) if (text := self._swap_text(str(value))).isdigit() else value
        return self._swap_text(value) if isinstance(value, str) else value

    def _swap_new_text(self, text: str) -> str:
        pieces, done = [], 0
        for token in _TOKEN.finditer(text):
            for length, lead in self._lengths.get(token[0], ()):
                start = token.start() - lead
                known = self._spellings.get(text[start : start + length]) if start >= done else None
                if known and not _INSIDE_WORD.match(text, start + length):
                    pieces += [text[done:start], known[0]]
                    done = start + length
                    self.used.add(known[1])
                    break
        return "".join([*pieces, text[done:]])
