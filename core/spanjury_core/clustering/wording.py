"""The words of a template that tell of its cause, and how two wordings differ."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum, auto
from functools import cached_property
from typing import Self

from spanjury_core.clustering.taxonomy import plain

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
_TOKEN = re.compile(rf"<[a-z]+>|[{_UNSPACED}]|[^\W{_UNSPACED}](?:[^\W{_UNSPACED}]|[./'’-](?=\w))*|[:;.!?()\[\]]")
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u024f]")
_CLAUSE_ENDS = frozenset(":;.!?()[]")
_QUOTED_NAME = re.compile(r"""(?<=\s)['"`][\w.]+['"`]""")
_ACRONYM = re.compile("[A-Z]{2,5}s?")
_CODE = re.compile("[a-z]{0,4}-?[0-9][0-9a-z]*")
# In German, every noun has a capital.
_GERMAN = re.compile(r"(?i)\b(?:nicht|keine?n?|wurde|ist|der|das|für|und|bitte|fehl\w+|ungültig\w*|unbekannt\w*)\b")
_NOT_ENGLISH = re.compile(
    r"\b(?:nicht|keine?n?|wurde|ist|und|el|la|le|les|los|del|una?|une|est|está|non|não|pas|para|foi|niet|het)\b"
    r"|(?:ado|ada|ido|ida|ée?|ção|ción)\b|introuvable"
)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NOISE = word_set("error errors exception errno err fatal http client url")
_FILLER = word_set(
    "a an the this that is are was were be been being has have had do does did to of for in on at by with from as it "
    "its and or your our please could can cannot can't couldn't not no n't unable failed failure request status code "
    "returned get post put delete de la el le les los del en y à o do da der die das ist wurde"
)
_IN_HEADINGS = word_set("no not found invalid bad forbidden unauthorized conflict expired")
_BEFORE_A_CODE = word_set("with code reason error")
_IN_CODES = word_set("not no invalid missing expired denied failed too exceeded unknown unsupported already error")
_COPULAS = word_set("is are was were be been not already too est es está é foi fue ist wurde été sido è")
_NEGATIONS = word_set("not no never cannot non pas não nicht не")
# Each tells a cause from its opposite.
_CONTRASTS = [
    tuple(map(word_set, sides.split("/")))
    for sides in (
        "minimum min below under less shorter short small smaller few low lower/"
        "maximum max above over greater longer long large larger many high higher exceeds",
        "before past earlier early/after future later late",
        "origin source sender departure start pickup from/destination target recipient arrival end dropoff",
        "read reading download/write writing upload",
        "billing/shipping",
        "inbound input/outbound output",
    )
]


class Difference(Enum):
    VALUES = auto()
    """One sentence, with other names or values in it."""
    MEANING = auto()
    """One sentence or one opening, that goes on to say something else. Embeddings find these very alike."""
    OPPOSITES = auto()
    """They have different codes, or words such as minimum and maximum."""
    WORDING = auto()
    """Two sentences, which only a model can compare."""


@dataclass(frozen=True)
class Wording:
    words: tuple[str, ...]
    """In lower case, without placeholders and the names of people, places and things."""
    english: bool

    @classmethod
    def of(cls, template: str) -> Self:
        said = [word for token in _without_names(template) for word in plain(token).replace("-", " ").split()]
        words = tuple(word for word in said if word not in _NOISE)
        text = " ".join(words)
        return cls(words, not (_OTHER_SCRIPT.search(text) or _NOT_ENGLISH.search(text)))

    @property
    def text(self) -> str:
        return re.sub(f"(?<=[{_UNSPACED}]) ", "", " ".join(self.words))

    @cached_property
    def content(self) -> frozenset[str]:
        return frozenset(self.words) - _FILLER

    def overlap(self, other: "Wording") -> float:
        return len(self.content & other.content) / max(len(self.content | other.content), 1)

    def difference(self, other: "Wording") -> Difference:
        if self._contradicts(other):
            return Difference.OPPOSITES
        # The order must not matter, and to SequenceMatcher it does.
        one, two = sorted((self.words, other.words))
        edits = SequenceMatcher(None, one, two, autojunk=False).get_opcodes()
        shared = [end - start for kind, start, end, _, _ in edits if kind == "equal"]
        changes = [(one[a:b], two[c:d], one[a - 1] if a else None) for kind, a, b, c, d in edits if kind != "equal"]
        if all(_is_value(*change) for change in changes) and sum(shared) > len(changes) + 1:
            return Difference.VALUES
        replaced = any(set(old) - _FILLER - set(two) and set(new) - _FILLER - set(one) for old, new, _ in changes)
        opening = edits[0][2] if edits and edits[0][0] == "equal" else 0
        framed = opening >= 3 or (len(changes) == 1 and sum(shared) >= 2)
        return Difference.MEANING if framed and replaced else Difference.WORDING

    def _contradicts(self, other: "Wording") -> bool:
        mine, theirs = set(self.words) - set(other.words), set(other.words) - set(self.words)
        if any(map(_CODE.fullmatch, mine)) and any(map(_CODE.fullmatch, theirs)):
            return True
        return any((mine & one and theirs & two) or (mine & two and theirs & one) for one, two in _CONTRASTS)


def _is_value(old: tuple[str, ...], new: tuple[str, ...], after: str | None) -> bool:
    """One word in another's place is a value, unless it is what the sentence is about or what is said of that."""
    if len(old) > 1 or len(new) > 1 or _NEGATIONS & {*old, *new} or _HAS_UNSPACED.search("".join(old + new)):
        return False
    is_verb = any(word.endswith(("ed", "ing")) for word in old + new)
    return not is_verb and (not (old and new) or (after is not None and after not in _COPULAS))


def _without_names(template: str) -> list[str]:
    tokens = _TOKEN.findall(_QUOTED_NAME.sub("", template))
    capitals_name = not _GERMAN.search(template)
    among_unspaced = bool(_HAS_UNSPACED.search(template))
    kept: list[str] = []
    clause: list[str] = []
    for token in [*tokens, "."]:
        if token not in _CLAUSE_ENDS:
            clause.append(token)
            continue
        # A clause with no word in lower case is a heading or a code: `Not Found`, `card_declined`.
        is_sentence = any(word.isalpha() and not word[0].isupper() for word in clause)
        for place, word in enumerate(clause):
            opens = place == 0 and not among_unspaced and not (clause[1:] and clause[1].istitle())
            is_capital = word[0].isupper() and not _ACRONYM.fullmatch(word) and word.lower() not in _IN_HEADINGS
            is_name = (capitals_name and is_capital and not opens) or bool(re.search(r"[./_]", word))
            is_code = "_" in word and (
                (place > 0 and clause[place - 1] in _BEFORE_A_CODE) or bool(_IN_CODES & {*plain(word).split()})
            )
            if word[0] != "<" and (is_code or not (is_sentence and is_name)):
                kept.append(word)
        clause = []
    return kept
