"""Keeps this process's secrets out of a replay's result, which goes on into logs, comments and case files."""

import json
import os
import re

from spanjury_sdk.cases.names import MASK

_SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|_PAT)$")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# A test's password may be a plain word or a number, which any text could have.
_UNLIKE_A_WORD = re.compile(r"(?s)(?=.*\d)(?=.*[A-Za-z]).{8}")


def masked(text: str) -> str:
    """It also finds a secret as JSON spells it."""
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = text.replace(secret, MASK).replace(json.dumps(secret, ensure_ascii=False)[1:-1], MASK)
    return text


def _secrets() -> set[str]:
    found: set[str] = set()
    for name, value in os.environ.items():
        found.update([value.strip()] if _SECRET_NAME.search(name) else _PASSWORD_IN_URL.findall(value))
    return {each for each in found if _UNLIKE_A_WORD.match(each)}
