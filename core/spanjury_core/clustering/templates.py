"""An error message's template: what it says, without its wrapping and with its variable parts masked."""

import polars as pl

TEMPLATE_LIMIT = 300

_STRING = r'"(?:[^"\\]|\\.)*"' + r"|'(?:[^'\\]|\\.)*'"
_TELLING_KEY = (
    r"(?i:\w*(?:message|msg|mensa[gj]em?|detail|error|erro|code|reason|description|status|state|exception)s?"
    r"|type|kind|result|outcome|title|ename|evalue|errno|stderr|body|text|cause|param|field)"
)
_JSON_FIELD = rf"""["']\w+["']\s*:\s*\[?\s*(?:{_STRING}|-?[0-9]{{1,6}}\b)"""
_TELLING_FIELD = rf"""^["']{_TELLING_KEY}["']|:[\s\[]*["'](?:[^\n]* \p{{Ll}}|[A-Z]+_[A-Z_]+["']$)"""
_REQUEST_FIELD = (
    r"""(?i)^["']\w*(?:query|input|command|prompt|content|input_?value|args|str|stdout|hint|trace\w*)["']"""
)

_WRAPPING = (
    # A Python traceback ends with its error. Other languages put their frames after it.
    (r'(?s)^.*File "[^\n]*", line [0-9]+[^\n]*(?:\n[ \t][^\n]*)*\n([^ \t\n])', "$1"),
    (r"(?m)^[ \t]+(?:at \S[^\n]*(?:\)|:[0-9]+)|\.\.\. [0-9]+ (?:more|common[^\n]*))[ \t\r]*$", ""),
    (r"(?s)\n\s*(?:LINE [0-9]+:|HINT:|DETAIL:|CONTEXT:|\[SQL:|goroutine [0-9]|For (?:further|more) info).*", ""),
    (r"<[\w.]+ object at 0x[0-9a-f]+>[:,]? ?", ""),
    (r"Command '(?:\[')?([\w./-]+)[^\n]*' (returned|timed out|died)", "Command $1 $2"),
    (r"<RequestId>[^<]*|</?[A-Za-z][A-Za-z0-9]*>|<\?xml[^>]*>|<!(?i:doctype)[^>]*>", " "),
    (r"\x1b\[[0-9;]*m|[\x01\x02]", ""),
    (r"\b(?:[a-z_][a-z0-9_]*\.)+(_?[A-Z]\w+(?:[:(]|$))", "$1"),
    (r"(?i)^(?:\s*(?:error|exception|fatal|err)\s*:)+", ""),
)

_TYPE_WRAPPING = ((r"^.*\.", ""), ("^(?:Error|Exception|error|_OTHER)$", ""))

# Chinese and Japanese put no space round a Latin word or a number.
_EDGE = r"(?-u:\b)"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_PHRASE = (
    "(?i:client error|server error|bad [rg]|unauthori|payment req|forbidden|not impl|method not|request (?:ti|en)"
    "|conflict|gone|precondition|payload|unsupported|unprocess|too many req|internal|service un|gateway)|Not Found"
)
_NOT_A_UNIT = r"(?:[\s,.;]*$|[^\s\w.,-]|[.,]\s|\s+(?:[^a-z0-9\s]|(?:for|from|on|when|while|calling|and|but)\b))"
_STATUS = "(?:[45](?:0[0-9]|1[0-5]|2[2-9])|431|451)"
_BEFORE_A_STATUS = r"status(?: of)?|\w*error|returned|response|answered|with|got|received|[a-z]+>|->"
_CODES = "|".join(
    [
        rf"\b(?i:http(?:/[0-9.]+)?|status)[\s:='(_-]*{_STATUS}\b",
        rf"\b(?i:{_BEFORE_A_STATUS})[\s:='(-]*(?:an? )?{_STATUS}{_NOT_A_UNIT}",
        rf"{_EDGE}{_STATUS}[\s:-]+(?:{_PHRASE}|status|error|response)",
        rf"^\s*{_STATUS}{_NOT_A_UNIT}|[(（\[]{_STATUS}[)）\]]",
        r"(?i:code|\berrno|sqlstate|\bexit(?: status)?)[\s:='(-]*[A-Z]*-?[0-9][0-9A-Z]{0,5}\b",
        r"(?:^\s*|\b(?i:error) )(?:ORA-|E|ERR[_-]?|TS|-)[0-9]{3,5}\b",
        r"\b[A-Z][A-Za-z]*[0-9](?:[A-Z][a-z]{2,}){2,}\b",
    ]
)
_USERS_CODE = (
    r"(?i)\b((?:post|postal|zip|promo|promotion|coupon|discount|verification|area|product) ?code[\s:=]+)\w*[0-9]\w*"
)
_ALARM = (
    r"(?i:not?|invalid|failed|too|denied|expired|refused|declined|insufficient|error|exceeded|limit|timed|unavailable"
    r"|missing|unknown|unauthorized|forbidden|already|cannot)"
)
_TERMS = r"\b(?i:utf-?(?:8|16)|sha-?(?:1|256)|x509|ipv[46]|oauth2|iso[ -]?8601|base64|s3|2fa|3ds?|u?int(?:32|64))\b"
_NUMBER = rf"[$€£¥#]?{_EDGE}[0-9]+(?:[.,:][0-9]+)*(?:ms|s|m|h|d|[kKMG]i?B)?{_EDGE}"
_QUOTED = r"""(?-u:\B)(?:'[^'\n]*'|"[^"\n]*"|`[^`\n]*[`'])(?-u:\B)"""
_TELLING_QUOTES = "|".join(
    [
        # A name from the code tells one bug from another.
        r"""(?i:KeyError:|attribute|reading|property|module named|(?:argument|parameter|field):?)"""
        r""" ['"`][A-Za-z_][\w.]*['"`]""",
        # An error within an error.
        r"""(?:^\s*|(?:Error|Exception)(?:\(|: )|(?i:message|error|reason|detail|said|failed)[:=]? ?|[0-9], )b?"""
        r"""(?:'[\w\[][^'\n]*'|"[\w\[][^"\n]*")""",
        r"""(?i:code|declined|failed|with):? ['"`][a-z]+_[a-z_]+['"`]""",
        *(
            rf"{opening}(?:[^{closing}\n]*[ _])?{_ALARM}(?:[ _][^{closing}\n]*)?{closing}"
            for opening, closing in ((r"\B'", "'"), (r'\B"', '"'), (r"\B`", "`"), ("“", "”"))
        ),
        rf"'{_STATUS} [A-Z][^'\n]*'",
    ]
)


def _mask(placeholder: str, variable: str, unless: str) -> tuple[tuple[str, str], ...]:
    """These patterns cannot look around. So both kinds of match are bracketed, and only those to keep have content."""
    return (f"({unless})|{variable}", "\x01${1}\x02"), ("\x01\x02", placeholder), ("[\x01\x02]", "")


_MASKS = (
    (r"""[a-z][a-z0-9+]{1,12}://[^\s'"<>)]*[^\s'"<>).,:;]""", "<url>"),
    (r"<?[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+>?", "<email>"),
    (r"""\B['"](?:[~.]*/|[A-Za-z]:\\)[^'"\n]*['"]""", "<path>"),
    (_USERS_CODE, "$1<id>"),
    (r"„[^“]*“|‘[^’]*’|«[^»]*»|»[^«]*«|「[^」]*」|『[^』]*』", "<text>"),
    *_mask("<text>", f"{_QUOTED}|“[^”]*”", unless=_TELLING_QUOTES),
    (
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]*[0-9](?:Z|[+-][0-9:]*[0-9])?)?"
        rf"|\b[0-9]{{1,2}}[./][0-9]{{1,2}}[./][0-9]{{4}}\b|\b{_MONTH} [0-9]{{1,2}}(?:st|nd|rd|th)?(?:,? [0-9]{{4}})?\b",
        "<date>",
    ),
    (r"[A-Za-z]:\\\S+|(^|[\s(:='])(?:[~.]*/[\w.@%+~-]+|[\w.-]+/[\w-]+[/.][\w.-]*\w)(?:/[\w.@%+~=?&-]*)*", "$1<path>"),
    (
        r"(?:(?:[a-z0-9-]+\.)+(?:com|org|net|io|ai|dev|co|app|cloud|internal|local|test|example)\b"
        r"|\b[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\blocalhost)(?::[0-9]+)?",
        "<host>",
    ),
    (
        r"[\w-]+(?:\.[\w-]+)*\.(?:py|[cm]?[jt]sx?|go|rb|rs|java|sh|sql|jsonl?|ya?ml|toml|xml|html?|css|md|txt|log"
        r"|[ct]sv|xlsx?|docx?|pptx?|pdf|png|jpe?g|gif|mp[34]|zip|gz|tar|parquet)\b",
        "<path>",
    ),
    (r"\B@[A-Za-z][\w.-]*\w", "<id>"),
    (r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "<id>"),
    *_mask(
        "<id>",
        rf"{_EDGE}[A-Za-z0-9_*-]*(?:[0-9]|\*\*|_[a-z]*[A-Z][a-z]+[A-Z])[A-Za-z0-9_*-]*{_EDGE}",
        unless=f"{_CODES}|{_TERMS}|{_NUMBER}",
    ),
    *_mask("<n>", _NUMBER, unless=f"{_CODES}|{_TERMS}"),
    (r"[\s\p{Cc}\p{Cf}]+", " "),
    (r"(<(?:n|id|text)>)(?:(?:[,;] ?|[.-])<(?:n|id|text)>)+", "$1"),
)


def templates(error_types: pl.Series, messages: pl.Series) -> pl.Series:
    said = _without_json(_replaced(messages, _WRAPPING))
    # Some libraries give the status code as the type, and many repeat the type in the message.
    kind = _replaced(error_types.fill_null(""), _TYPE_WRAPPING)
    repeated = pl.select(pl.lit(said).str.contains(pl.lit(kind), literal=True)).to_series()
    typed = said.zip_with(repeated, kind + ": " + said.str.strip_chars())
    masked = _replaced(typed, _MASKS).str.strip_chars(" .。:")
    # Errors that wrap others have their cause at the end.
    ends = masked.str.head(TEMPLATE_LIMIT // 2) + "…" + masked.str.tail(TEMPLATE_LIMIT // 2 - 1)
    return ends.zip_with(masked.str.len_chars() > TEMPLATE_LIMIT, masked)


def step_templates(names: pl.Expr) -> pl.Expr:
    """Short numbers stay, as a model's name has them."""
    ids = r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b[0-9a-f]{12,}\b"
    masked = names.str.replace(r"\?.*", "").str.replace_all(ids, "<id>")
    return masked.str.replace_all(r"(?:([/#])[A-Z-]*[0-9]+|([ _])[A-Z-]*[0-9]{3,})(/|$| )", "$1$2<id>$3").str.head(
        TEMPLATE_LIMIT
    )


def _without_json(text: pl.Series) -> pl.Series:
    """Puts the fields that tell of the error in place of a body. That may be cut short, or a Python dict."""
    value = pl.element().str.replace(r"""^["']\w+["']\s*:\s*\[?\s*""", "")
    value = value.str.replace("^(-?[0-9]+)$", "code $1")
    value = value.str.replace(r"""(?s)^["'](.*)["']$""", "$1").str.replace_all(r"""\\(["'])""", "$1")
    tells = pl.element().str.contains(_TELLING_FIELD) & ~pl.element().str.contains(_REQUEST_FIELD)
    fields = text.str.extract_all(_JSON_FIELD).list.filter(tells)
    told = fields.list.eval(value).list.unique(maintain_order=True).list.join(": ")
    before = text.str.replace(r"""(?s)(?:b?['"])?(?:\[\s*)?\{\s*["'].*""", "")
    return (before + told).zip_with(told != "", text)


def _replaced(text: pl.Series, replacements: tuple[tuple[str, str], ...]) -> pl.Series:
    replaced = pl.first()
    for pattern, replacement in replacements:
        replaced = replaced.str.replace_all(pattern, replacement)
    return text.to_frame().select(replaced).to_series()
