"""What a cell or a column's name looks like, before anything is parsed."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Kind = Literal["empty", "number", "date", "truth", "text"]
_MISSING = [".", "..", "...", "…", "-", "--", "–", "—", ":", "NA", "N/A", "N.A.", "#N/A", "#NA"]
_MISSING += ["#NV", "<NA>", "NaN", "-NaN", "NaT", "null", "none", "missing", r"\N", ""]
MISSING = frozenset(
    case(word) for word in _MISSING for case in (str, str.lower, str.upper, str.title)
)
TRUTH = dict.fromkeys(["yes", "y", "true", "t", "success", "ja", "wahr", "oui", "vrai"], 1.0)
TRUTH |= dict.fromkeys(["no", "n", "false", "f", "failure", "nein", "falsch", "non", "faux"], 0.0)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
SYMBOLS = "$€£¥₹%"
_TIME_NAMES = re.compile(
    r"(observation|obs|position|trade|trading|elapsed|unix)?"
    r"(t|times?|dates?|datetime|timestamp|timeperiod|period|years?|yr|quarter|months?|weeks?|days?"
    r"|hours?|minutes?|seconds?|(time)?step|frame|generation|datum|zeit|jahr|fecha|ds"
    r"|yyyy(mm(dd)?|ww|q|ddd)|(year|epi|iso)(week|month|quarter))(utc|m?s)?"
)
_AGE_WORDS = {
    "age",
    "ages",
    "ago",
    "bp",
    "ybp",
    "b2k",
    "bc",
    "bce",
    "ka",
    "kya",
    "ma",
    "mya",
    "kyr",
    "myr",
}
_DATE = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d|\d{4}[-/ :]?[QMW]\d|Q\d[-/ ]?\d{4}|\d{4}[-/]\d\d?$|\d\d?[-/]\d{4}$"
    rf"|\d+:\d\d|\d{{8}}T\d|\d+ days?,? \d|([a-z]+,? )?(\d+\w*[-/. ]*)?({'|'.join(MONTHS)})[a-z]*"
    r"[-/.,' ]*\d+(\b|st|nd|rd|th)|\d{4}[-/ ]" + f"({'|'.join(MONTHS)})",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    rf"[-+−{SYMBOLS} ]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[{SYMBOLS}]?|[-+]?[iI]nf|#[A-Z/0]+[!?]"
)


def kind_of(cell: str | None) -> Kind:
    """A first impression of a cell, good enough to find the header and the likely columns."""
    text = (cell or "").strip()
    if text in MISSING:
        return "empty"
    if _DATE.match(text):
        return "date"
    if _NUMBER.fullmatch(text):
        return "number"
    # "y" and "success" are likelier to be a column's name than an outcome.
    return "truth" if 1 < len(text) < 7 and text.lower() in TRUTH else "text"


def usual_kind(kinds: Iterable[Kind]) -> Kind:
    """The commonest kind among the cells that hold anything."""
    held: list[Kind] = [kind for kind in kinds if kind != "empty"]
    return max(dict.fromkeys(held), key=held.count, default="empty")


def name_key(name: str) -> str:
    """What is left of a name when letter case, spaces and underscores do not count."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def bare_name(name: str) -> str:
    """A name's letters and digits, without a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|\W", "", name_key(name))


def is_time_name(name: str) -> bool:
    """Whether a column of this name is taken to hold times."""
    return bool(_TIME_NAMES.fullmatch(bare_name(name)))


def is_age_name(name: str) -> bool:
    """Whether times of this name may count back from the present, as "Age (Ma)" and "yrBP" do."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return not _AGE_WORDS.isdisjoint(words)
