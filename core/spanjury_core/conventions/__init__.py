"""Every convention that Spanjury reads, merged into one table. An earlier convention wins."""

from spanjury_core.conventions.genai import GENAI
from spanjury_core.conventions.opentelemetry import OPENTELEMETRY
from spanjury_core.conventions.table import Fact

CONVENTIONS = (GENAI, OPENTELEMETRY)

NAMES = {fact: tuple(name for each in CONVENTIONS for name in each.facts.get(fact, ())) for fact in Fact}
KINDS = {name: kinds for each in CONVENTIONS for name, kinds in each.kinds.items()}
METADATA_PREFIXES = tuple(prefix for each in CONVENTIONS for prefix in each.metadata)

_CONTENT = {*NAMES[Fact.INPUT], *NAMES[Fact.OUTPUT], *(name for each in CONVENTIONS for name in each.content)}
_KNOWN = {*KINDS, *_CONTENT, *(name for names in NAMES.values() for name in names)}
_NAMESPACES = tuple(prefix for each in CONVENTIONS for prefix in each.namespaces)


def is_content(key: str) -> bool:
    return key in _CONTENT


def is_metadata(key: str) -> bool:
    return key.startswith(METADATA_PREFIXES)


def is_custom(key: str) -> bool:
    return key not in _KNOWN and not key.startswith(_NAMESPACES)
