"""Finds personal data, by its form or by the key that it stands under."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import Literal

from spanjury_sdk.cases.stand_ins import bare, iban_remainder, luhn_remainder

Kind = Literal["email", "phone", "card", "iban", "ip_address", "name", "address", "birth_date", "identifier", "pattern"]

# In JSON text, the `n` of an escaped line break is no part of the value after it.
_START = r"(?:(?<=\\[nrt])|(?<![0-9A-Za-z_])(?!(?<=\\)[nrt]))"
_END = r"(?![0-9A-Za-z_])"
_NUMBER_START = rf"{_START}(?<![0-9][.-])"
_LETTER = "0-9A-Za-z\u00c0-\u024f"


def _is_ip_address(text: str) -> bool:
    with suppress(ValueError):
        address = ip_address(text)
        return not (address.is_loopback or address.is_unspecified) and len(bare(text)) > 3
    return False


def _is_phone(text: str) -> bool:
    return 9 <= len(bare(text)) <= 15 and not re.match(r"[0-9]{2}[.-][0-9]{2}[.-](?:19|20)[0-9]{2}\b", text)


def _ibans(text: str) -> Iterator[str]:
    """The word after one that is written in groups may look like its last group."""
    groups = text.split(" ")
    candidates = (" ".join(groups[:count]) for count in range(len(groups), 0, -1))
    return (each for each in candidates if len(bare(each)) >= 15 and iban_remainder(bare(each)) == 1)


def _if(holds: Callable[[str], bool]) -> Callable[[str], Iterator[str]]:
    return lambda text: filter(holds, [text])


_FORMS: list[tuple[Kind, str, Callable[[str], Iterator[str]]]] = [
    (
        "email",
        rf"{_START}[{_LETTER}_][{_LETTER}_.%+'-]{{0,63}}@(?:[{_LETTER}-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}",
        _if(bool),
    ),
    ("iban", rf"{_START}[A-Za-z]{{2}}[0-9]{{2}}(?: ?[0-9A-Za-z]{{4}}){{2,7}}(?: ?[0-9A-Za-z]{{1,3}})?{_END}", _ibans),
    (
        "card",
        rf"{_NUMBER_START}[2-6][0-9]{{3}}"
        rf"(?:[0-9]{{9,15}}|(?:[ -][0-9]{{4}}){{3}}|[ -][0-9]{{6}}[ -][0-9]{{4,5}}){_END}",
        _if(lambda text: not luhn_remainder(bare(text))),
    ),
    (
        "ip_address",
        rf"{_NUMBER_START}(?:(?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}(?!\.[0-9])"
        rf"|(?:[0-9A-Fa-f]{{0,4}}:){{2,7}}[0-9A-Fa-f]{{1,4}}){_END}",
        _if(_is_ip_address),
    ),
    (
        "phone",
        rf"{_NUMBER_START}(?:\+[1-9](?:[ .()-]{{0,2}}[0-9]){{7,14}}"
        r"|(?:1[ .-])?(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}[ .-])[0-9]{3}[ .-][0-9]{4}"
        rf"|(?<![A-Za-z]-)\(?0[1-9][0-9]{{0,3}}\)?(?:[ ./-][0-9]{{2,8}}){{1,4}}){_END}",
        _if(_is_phone),
    ),
]
_COMPILED = [(kind, re.compile(pattern), checked) for kind, pattern, checked in _FORMS]

_WHOSE = (
    "first|last|full|given|family|middle|maiden|sur|nick|display|legal|customer|client|contact|recipient|sender|"
    "passenger|patient|guest|employee|owner|holder|cardholder|accountholder|billing|shipping"
)
_KEYS: list[tuple[Kind, re.Pattern[str]]] = [
    ("name", re.compile(f"(?:{_WHOSE})*name")),
    ("address", re.compile(r".*(?:address|addressline|street|streetname)[0-9]?|zip|zipcode|postcode|postalcode")),
    ("phone", re.compile(r".*(?:phone|mobile|fax)(?:number|no)?|tel")),
    ("birth_date", re.compile(r"dob|dateofbirth|birthdate|birthday")),
    (
        "identifier",
        re.compile(r"(?:user|customer|patient|tax|national)id|username|ssn|(?:passport|account|card)number|passport"),
    ),
]
_IMPERSONAL = re.compile(r"country(?:code)?|state|region|type|kind|label|status|id")
_PERSONS_NAME = re.compile(r"[^\W\d_](?:[^\W\d_]|[ .,'\u2019-]){1,80}")
_PAIR = re.compile(r"""(?:["']([\w -]{1,40})["']: ?|\b(\w{1,40})=)(?:"((?:[^"\\]|\\.){1,300})"|'([^'\\]{1,300})')""")


def by_form(text: str) -> Iterator[tuple[Kind, str]]:
    for kind, pattern, checked in _COMPILED:
        for found in pattern.finditer(text):
            yield from ((kind, value) for value in checked(found[0]))


def kind_under(key: str, outer: Kind | None) -> Kind | None:
    """All parts of an address or a name are personal, but for the likes of its country."""
    key = bare(key).lower()
    own = next((kind for kind, pattern in _KEYS if pattern.fullmatch(key)), None)
    return own or (None if _IMPERSONAL.fullmatch(key) else outer)


def fits(kind: Kind, value: str) -> bool:
    """A `name` is as often that of a file or a function."""
    if kind == "name":
        return bool(_PERSONS_NAME.fullmatch(value)) and not re.search(r"\.[a-z]", value)
    return len(bare(value)) >= 4 and (kind not in ("phone", "birth_date") or any(map(str.isdigit, value)))


def pairs_in(text: str) -> Iterator[tuple[str, object]]:
    """The keys and values of JSON, or of a Python dict or object, that a text is or holds."""
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")):
            yield "", json.loads(text)
            return
    for key, field, quoted, printed in _PAIR.findall(text):
        with suppress(ValueError):
            yield key or field, printed or json.loads(f'"{quoted}"')
