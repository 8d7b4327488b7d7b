"""Servers echo keys, whole or by their ends."""

import re

_HIDDEN = "[key]"
_LONGEST_MESSAGE = 400
# A shorter key is a placeholder such as `ollama` or `none`, and a word of that kind may belong in a reply.
_REAL_KEY = 12


def reply_without(key: str, text: str) -> str:
    return text.replace(key, _HIDDEN) if len(key) >= _REAL_KEY else text


def message_without(key: str, text: str) -> str:
    """One short line."""
    if len(key) >= _REAL_KEY:
        pieces = {key[start : start + _REAL_KEY] for start in range(len(key) - _REAL_KEY + 1)}
        words = text.replace(key, _HIDDEN)[: _LONGEST_MESSAGE + len(key)].split()
        text = " ".join(_HIDDEN if "***" in word or any(each in word for each in pieces) else word for word in words)
    elif key:
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", _HIDDEN, text)
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:_LONGEST_MESSAGE]}…"
