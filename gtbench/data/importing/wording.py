"""Users' values and counts, as messages show them."""

from collections.abc import Iterable


def quoted(value: object) -> str:
    return repr(text if len(text := str(value)) <= 40 else f"{text[:37]}...")


def listed(values: Iterable[object], most: int = 8) -> str:
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
