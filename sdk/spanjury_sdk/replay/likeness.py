"""Whether two texts or values are the same, when one of them came through an instrumentor and a mask."""

import ast
import json
import re
import warnings
from collections.abc import Container, Iterable
from contextlib import suppress
from difflib import unified_diff
from typing import Any

_HIDDEN = re.compile(r"\[masked\]|__REDACTED__|\[cut ?by ?spanjury-sdk\]")
_LONGEST_PRINTED = 100_000
_DIFF_LINES, _COMPARED_LINES, _LINE_LENGTH = 60, 1000, 240

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?:Z|[+-]\d\d:?\d\d)?"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?:\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}"
    rf"|(?:{_MONTH} +{_DAY},?(?: {_CLOCK})?|(?:{_DAY} (?:of )?)?{_MONTH},?) \d{{4}})(?:(?:T|,? (?:at )?){_CLOCK})?"
)
_RANDOM = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=\d{0,63}[a-f])[0-9a-f]{16,64}|0x[0-9a-f]{8,16}"
_NOW = rf"(?:(?<=[Tt]oday is )|(?<=time is )|(?<=[Tt]ime: ))(?:{_WEEKDAY}|{_CLOCK})"
_NAMED = (
    r"[A-Za-z]{1,16}[-_](?=[A-Za-z]{0,32}\d[A-Za-z]{0,32}\d)[A-Za-z0-9]{2,64}"
    r"|(?:(?<=[Ii][Dd][ =:])|(?<=[Ii][Dd]: )|(?<=[Ii][Dd] is )|(?<=#))(?=[A-Za-z]{0,32}\d)\w{1,64}"
)
# A pulled case has stand-ins for these.
_CONTACT = r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,4}|\+\d[\d ()-]{6,18}\d|\(?\d{3}\)?[ -]\d{3}-\d{4}"


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(patterns)})(?![A-Za-z0-9])")


RANDOM_IDS = _words(_RANDOM)
DATES_AND_RANDOM_IDS = _words(_RANDOM, _DATE, _NOW)
DATES_AND_IDS = _words(_CONTACT, _RANDOM, _DATE, _NOW, _NAMED)


def steadied(text: str, varying: re.Pattern[str], given: Container[str] = ()) -> str:
    """Blanks what differs from run to run. What the case gave to the code does not, so that stays."""
    return varying.sub(lambda found: found[0] if found[0] in given else "<varies>", text)


def fits(recorded: str, asked: str) -> bool:
    """A hidden part of the recording stands for any text."""
    first, *rest = _HIDDEN.split(recorded)
    if not rest:
        return recorded == asked
    position = len(first)
    for part in rest[:-1]:
        if (position := asked.find(part, position)) < 0:
            return False
        position += len(part)
    return asked.startswith(first) and asked[position:].endswith(rest[-1])


def is_hidden(value: object) -> bool:
    return isinstance(value, str) and bool(_HIDDEN.fullmatch(value))


def squeezed(text: str) -> str:
    """Instrumentors join the parts of a message in their own ways."""
    return "".join(text.split())


def plain_result(text: str) -> str:
    """One spelling for a tool's result, whether it came as JSON or as Python prints it."""
    value = json_in(text)
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return text.replace('"', "").replace("'", "")


def json_in(text: str) -> Any:
    """What a text spells, in JSON's types and with no needless fractions."""
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(json.dumps(decoded(text), default=str), parse_float=_number)
    return text


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def decoded(text: str) -> Any:
    """The value that a text spells, or else the text."""
    with suppress(ValueError, RecursionError):
        return decoded(value) if isinstance(value := json.loads(text), str) else value
    if len(text) <= _LONGEST_PRINTED and re.match(r"[\[{(]|\w+\(|(None|True|False)$", text):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(_Unwrapping().visit(ast.parse(text, mode="eval")))
    return text


class _Unwrapping(ast.NodeTransformer):
    """Reads `Order(total=Decimal('5'))` as `{'total': '5'}`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if node.args:
            return node.args[0] if len(node.args) == 1 and not node.keywords else node
        return ast.Dict([ast.Constant(each.arg) for each in node.keywords], [each.value for each in node.keywords])


def similarity(one: str, other: str) -> float:
    """The share of their words that they have in common."""
    ones, others = (set(re.findall(r"\w+", text)) for text in (one, other))
    return len(ones & others) / (len(ones | others) or 1)


def difference(recorded: str, asked: str) -> str:
    before, after = _lines(recorded), _lines(asked)
    # Comparing takes quadratic time, so it starts near the first difference and covers only so much.
    same = next((n for n, (one, other) in enumerate(zip(before, after, strict=False)) if one != other), None)
    start = max(0, (min(len(before), len(after)) if same is None else same) - 2)
    compared = slice(start, start + _COMPARED_LINES)
    lines = list(unified_diff(before[compared], after[compared], "recorded", "asked", n=2, lineterm=""))
    return "\n".join(lines[:_DIFF_LINES] + ["…"] * (len(lines) > _DIFF_LINES))


def _lines(text: str) -> list[str]:
    return [piece for line in text.splitlines() for piece in _pieces(line)]


def _pieces(line: str) -> Iterable[str]:
    if len(line) <= _LINE_LENGTH:
        return [line]
    sentences = re.split(r"(?<=[.!?]) ", line)
    return [each[at : at + _LINE_LENGTH] for each in sentences for at in range(0, len(each), _LINE_LENGTH)]
