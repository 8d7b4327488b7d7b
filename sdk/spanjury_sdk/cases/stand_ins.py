"""Made-up values in the shape of personal ones. They come from a counter, so they tell nothing of the real ones."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from random import Random
from string import ascii_lowercase, digits

_VOWELS, _CONSONANTS, _HEX_LETTERS = "aeiou", "bdfgklmnprstvz", "abcdef"
_ID_PREFIX = re.compile(r"(?i)(?:user|usr|u|cus|cust|customer|acct|account|id|auth0)(?![a-z])")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SUBSCRIBER_DIGITS = 7
_MOST_TRIES = 100


def luhn_remainder(number: str) -> int:
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(number))) % 10


def iban_remainder(iban: str) -> int:
    return int("".join(str(int(each, 36)) for each in iban[4:] + iban[:4])) % 97


def bare(value: str) -> str:
    return "".join(filter(str.isalnum, value))


class StandIns:
    """Spellings of one value, with other spaces or letter case, get the same spellings of one stand-in."""

    def __init__(self) -> None:
        self._random = Random(0)
        self._made: dict[str, str] = {}
        self._taken: set[str] = set()
        self._addresses: dict[str, int] = {}

    def email(self, value: str) -> str:
        mailbox = value.partition("@")[0]
        made = self._once(value.lower(), lambda: self._scrambled(bare(mailbox)))
        return f"{_poured(made, mailbox)}@example.com"

    def phone(self, value: str) -> str:
        """The country and the area stay, so that national and international spellings still agree."""
        number = bare(value)
        area, subscriber = number[:-_SUBSCRIBER_DIGITS], number[-_SUBSCRIBER_DIGITS:]
        return _poured(area + self._once(subscriber, lambda: self._scrambled(subscriber)), value)

    def card(self, value: str) -> str:
        def make() -> str:
            start = number[:2] + self._scrambled(number[2:-1])
            return start + str(-luhn_remainder(start + "0") % 10)

        return _poured(self._once(number := bare(value), make), value)

    def iban(self, value: str) -> str:
        def make() -> str:
            account = self._scrambled(number[4:])
            return f"{number[:2]}{98 - iban_remainder(f'{number[:2]}00{account}'):02}{account}"

        return _poured(self._once(number := bare(value).lower(), make), value)

    def ip_address(self, value: str) -> str:
        """From the ranges that are set aside for tests and documentation."""
        first = IPv6Address("2001:db8::1") if ":" in value else IPv4Address("198.18.0.1")
        return str(first + self._addresses.setdefault(value.lower(), len(self._addresses)))

    def birth_date(self, value: str) -> str:
        """The year stays, since code may need an age."""
        return re.sub(r"(?<![0-9])[0-9]{1,2}(?![0-9])", lambda found: "1".zfill(len(found[0])), value)

    def identifier(self, value: str) -> str:
        start = prefix.end() if (prefix := _ID_PREFIX.match(value)) and bare(value[prefix.end() :]) else 0
        made = value[:start] + self.words(value[start:])
        return made[:14] + value[14] + made[15:19] + value[19] + made[20:] if _UUID.fullmatch(value) else made

    def words(self, value: str) -> str:
        """Word by word, so that a first name alone gets the same stand-in as in the whole name."""

        def word(found: re.Match[str]) -> str:
            return _poured(self._once(found[0].lower(), lambda: self._scrambled(found[0])), found[0])

        return re.sub(r"[^\W_]+", word, value)

    def numbers(self, value: str) -> str:
        return re.sub("[0-9]+", lambda found: self.words(found[0]), value)

    def _once(self, key: str, make: Callable[[], str]) -> str:
        if key not in self._made:
            self._taken.add(key)
            # A single digit may have no free stand-in left.
            fresh = (made for _ in range(_MOST_TRIES) if (made := make()) not in self._taken)
            self._made[key] = next(fresh, None) or make()
            self._taken.add(self._made[key])
        return self._made[key]

    def _scrambled(self, text: str) -> str:
        is_hex = bool(re.fullmatch("(?i)[0-9a-f]+", text)) and not text.isalpha()

        def choices(place: int, character: str) -> str:
            if character.isdigit():
                # A number must not gain or lose a leading zero.
                return digits if place else "0" if character == "0" else digits[2:]
            return _HEX_LETTERS if is_hex else _VOWELS if place % 2 else _CONSONANTS if place else ascii_lowercase

        # Of a seeded generator's methods, only `random` is the same in every Python version.
        options = (choices(*each) for each in enumerate(text))
        return "".join(each[int(self._random.random() * len(each))] for each in options)


def _poured(characters: str, mould: str) -> str:
    """The characters, with the punctuation and the letter case of the mould."""
    supply = iter(characters)
    return "".join(
        (next(supply, "x").upper() if each.isupper() else next(supply, "x")) if each.isalnum() else each
        for each in mould
    )
