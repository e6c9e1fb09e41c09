"""The one exception that blames the input and not the program, and how messages cite the input."""

import difflib
import re
from collections.abc import Collection, Sequence

# Control characters, line separators, marks that reorder a line, and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class InputError(ValueError):
    """Bad data or options. The message names the cause and, where there is one, the remedy."""


def printable(text: object) -> str:
    """One line that cannot steer a terminal: control characters become their escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def quoted(text: object) -> str:
    """A name or a cell as a message cites it: in quotes, printable and short."""
    text = str(text)
    return f"'{printable(text if len(text) <= 60 else text[:57] + '...')}'"


def quoted_list(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def nearest(word: object, valid: Collection[str]) -> str:
    """A sentence that offers the likeliest of `valid` in place of `word`, or else all of them."""
    by_lower = {name.lower(): name for name in valid}
    if close := difflib.get_close_matches(str(word).lower(), by_lower, n=1, cutoff=0.6):
        return f"Did you mean {quoted(by_lower[close[0]])}?"
    return f"Choose from {', '.join(valid)}."


def counted(count: int, noun: str) -> str:
    """A count and its regular noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
