"""Recognises credentials, by the name that they go by or by their format."""

import re
import threading
from functools import lru_cache

import hyperscan

from spanjury_sdk.cases import names

MASK = names.MASK

# How the name of a credential ends.
_NAME = (
    "api[_-]?key|secret(?:[_-]?key)?|(?:access|private|subscription)[_-]?key|password|passwd"
    "|(?:access|refresh|auth|id|session|bearer|api|security|bot|github|gitlab|slack|hf)[_-]?token"
)
# Other things end like these headers, so they must be the whole name, or be known as headers.
_HEADER = "(?:proxy[_-]|set[_-]|http_|[a-z]-)?(?:authorization|cookie)"
_KEY = re.compile(rf"(?i)(?:{_NAME}|(?:^|\.){_HEADER}|-authorization)(?:\.\d+)?$")

_FORMATS = "|".join(
    [
        r"sk-(?:(?:proj|ant|or|lf|svcacct|admin)-[A-Za-z0-9_-]{20}|[A-Za-z0-9]{20})",
        r"(?:[sr]k_(?:live|test)|gsk|hf|gh[pousr]|sj)_[A-Za-z0-9]{20}",
        r"(?:github_pat_|glpat-|xox[abprs]-|lsv2_|tk_live_|AIza)[A-Za-z0-9_-]{20}",
        r"(?:xai|pplx)-[A-Za-z0-9]{20}|(?:AKIA|ASIA)[A-Z0-9]{16}",
    ]
)
_QUOTE = r"""\\*["']"""
_URL_PASSWORD = r"""(://[^\s/:@"'\\]*:)[^\s/@"'\\]+@"""
_BARE = r"""[^\s"'\\&,;()\[\]{}<>]"""

# Each rule masks what follows its first group. Text that was cut short may still hold JSON's escapes.
_RULES = [
    re.compile(rule, re.ASCII)
    for rule in (
        rf"(\b|\\[nrt]|\\u\w{{4}}|%\w\w)(?:{_FORMATS}|eyJ[\w-]{{8,512}}+\.eyJ[\w-]++\.)[\w-]*",
        rf"""(?i)((?:{_NAME}|\b{_HEADER})(?:{_QUOTE})?\s*[:=]\s*(?:\[|\w+\()?\\*(["']))(?:(?!\2)[^\\\n]|\\++(?!\2).)++""",
        r"(?i)(authorization ?[:=] ?(?:basic|token) )[\w.~+/=-]{6,}",
        r"""(?i)(\bcookie: )[\w.-]+=[^\n"'\\]+""",
        # Where code reads a credential, or prose speaks of one, there is none.
        rf"(?i)((?:{_NAME})=)(?!true|false|none|null|[a-z_]+[.(\[]){_BARE}{{4,}}",
        rf"(?i)((?:{_NAME})(?:{_QUOTE})? ?[:=] ?)(?={_BARE}{{0,256}}[0-9]){_BARE}{{8,}}",
        r"([Bb]earer(?: |%20))(?=[\w.~+/-]{0,256}[0-9A-Z_])(?![A-Z][a-z]+\b)[\w.~+/-]{8,}=*",
        _URL_PASSWORD.removesuffix("@") + "(?=@)",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s]|\\+[nr])+",
    )
]

# Any text that holds a credential shows one of these, and so does a request that has not been decoded.
_SIGNS = (
    rf"(?i)(?:{_NAME}|authorization|cookie)(?:(\.\d+)?\x12| ?[=:]|{_QUOTE}\s*[:=,])",
    _FORMATS,
    r"eyJ[A-Za-z0-9_-]{8}|earer(?: |%20)[!-~]{8}|-----BEGIN",
    _URL_PASSWORD,
)


class _Scanner(threading.local):
    """Finds signs at the speed of memory, where the rules would take longer than all the rest of intake."""

    def __init__(self, signs: hyperscan.Database) -> None:
        self._signs, self._scratch = signs, hyperscan.Scratch(signs)

    def finds(self, text: bytes) -> bool:
        found: list[object] = []
        self._signs.scan(text, lambda *match: found.append(match), scratch=self._scratch)
        return bool(found)


_compiled = hyperscan.Database()
_compiled.compile([sign.encode() for sign in _SIGNS], flags=hyperscan.HS_FLAG_SINGLEMATCH)
_SCANNER = _Scanner(_compiled)


def is_suspect(text: bytes) -> bool:
    return _SCANNER.finds(text)


@lru_cache(maxsize=4096)
def names_a_credential(key: str) -> bool:
    return bool(_KEY.search(key[-64:]))


def without_credentials(text: str) -> str:
    if is_suspect(text.encode(errors="replace")):
        for rule in _RULES:
            text = rule.sub(rf"\1{MASK}", text)
    return text
