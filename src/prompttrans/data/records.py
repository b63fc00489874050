"""Generation tasks on random records: find a date, a code or an address, and write it another way."""

import string
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from random import Random

Forms = tuple[list[str], list[str]]  # of one value: those that hold all of it, and its parts
_SEPARATORS = (", ", ", ", "; ", " | ", " - ", " ", " / ")


def _name(rng: Random, words: Sequence[str]) -> Forms:
    a, b = (word.title() for word in rng.choices(words, k=2))
    return [f"{a} {b}", f"{b}, {a}", f"{a} {b.upper()}"], [a, b, f"{a[0]}. {b}", f"{a}.{b}".lower()]


def _moment(rng: Random) -> datetime:
    return datetime(1950, 1, 1) + timedelta(minutes=rng.randrange(42_000_000))


def _date(rng: Random, words: Sequence[str]) -> Forms:
    t = _moment(rng)
    whole = [f"{t:%Y-%m-%d}", f"{t:%d/%m/%Y}", f"{t:%B} {t.day}, {t:%Y}", f"{t.day} {t:%b %Y}"]
    return whole, [f"{t:%Y}", f"{t:%B}", f"{t:%Y-%m}"]


def _time(rng: Random, words: Sequence[str]) -> Forms:
    t = _moment(rng)
    return [f"{t:%H:%M}", f"{t:%H:%M}:00", f"{t:%Hh%M}"], [f"{t:%H}"]


def _price(rng: Random, words: Sequence[str]) -> Forms:
    x = rng.randrange(10 ** rng.randint(3, 6)) / 100
    return [f"${x:,.2f}", f"{x:.2f} USD", f"£{x:.2f}", f"EUR {x:.2f}"], [f"{x:.2f}", str(int(x))]


def _quantity(rng: Random, words: Sequence[str]) -> Forms:
    n, unit = rng.randint(2, 10 ** rng.randint(1, 3)), rng.choice(["kg", "ml", "GB", "cm", "days", "mg"])
    return [f"{n} {unit}", f"{n}{unit}"], [str(n), unit]


def _phone(rng: Random, words: Sequence[str]) -> Forms:
    a, b, c = rng.randint(200, 999), rng.randint(200, 999), rng.randint(1000, 9999)
    return [f"({a}) {b}-{c}", f"{a}-{b}-{c}", f"+1 {a} {b} {c}", f"{a}.{b}.{c}"], [str(a), str(c)]


def _code(rng: Random, words: Sequence[str]) -> Forms:
    letters, n = "".join(rng.choices(string.ascii_uppercase, k=2)), rng.randrange(10 ** rng.randint(3, 6))
    return [f"{letters}-{n}", f"#{letters}{n}", f"{n}/{letters}"], [str(n), letters]


def _address(rng: Random, words: Sequence[str]) -> Forms:
    user, host = (word.lower() for word in rng.choices(words, k=2))
    host += rng.choice([".com", ".org", ".net", ".co.uk"])
    return [f"{user}@{host}", f"https://{host}/{user}"], [user, host]


def _phrase(rng: Random, words: Sequence[str]) -> Forms:
    text = " ".join(rng.choices(words, k=rng.randint(1, 3)))
    return [f'"{text}"', f"({text})", f"[{text}]"], [text, text.upper()]


_FIELDS: Sequence[Callable[[Random, Sequence[str]], Forms]] = (
    _name, _date, _time, _price, _quantity, _phone, _code, _address, _phrase,
)  # fmt: skip


def record_task(rng: Random, texts: Sequence[str], words: Sequence[str]) -> list[tuple[str, str]]:
    """A row for each of `texts`, in which its fields may be buried. `words` make the names and the keys."""
    fields = rng.sample(_FIELDS, rng.choice([1, 2, 2, 3, 3, 4]))
    asked = rng.sample(range(len(fields)), min(len(fields), rng.choice([1, 1, 2, 2, 3])))
    shown = [rng.randrange(60) for _ in fields]
    wanted = [rng.randrange(420) if rng.random() < 0.5 else None for _ in fields]  # None is as it stands.
    untidy, buried, lacking = rng.random() < 0.3, rng.random() < 0.5, rng.random() < 0.15
    read, write = _format(rng, words, len(fields)), _format(rng, words, len(asked))
    nothing = rng.choice(["none", "N/A", "unknown", "-"])

    pairs = []
    for text in texts:
        given, answers = [], []
        for field, form, answer in zip(fields, shown, wanted, strict=True):
            whole, parts = field(rng, words)
            value = rng.choice(whole) if untidy else whole[form % len(whole)]
            absent = buried and lacking and rng.random() < 0.3
            given.append("" if absent else value)
            forms = [value] if answer is None else whole + parts
            answers.append(nothing if absent else forms[(answer or 0) % len(forms)])
        pairs.append((_bury(rng, given, text) if buried else read(given), write([answers[i] for i in asked])))
    return pairs


def _format(rng: Random, words: Sequence[str], count: int) -> Callable[[list[str]], str]:
    keys, separator = [word.lower() for word in rng.choices(words, k=count)], rng.choice(_SEPARATORS)
    item = rng.choice(["{1}"] * 5 + ["{0}: {1}", "{0}={1}", "{0} {1}", '"{0}": "{1}"'])
    if item.startswith('"'):
        return lambda values: "{" + ", ".join(map(item.format, keys, values)) + "}"
    return lambda values: separator.join(map(item.format, keys, values))


def _bury(rng: Random, values: list[str], text: str) -> str:
    words = text.split()[:20]
    for value in filter(None, values):
        words.insert(rng.randint(0, len(words)), value)
    return " ".join(words)
