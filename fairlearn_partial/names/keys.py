"""Turn names and postal codes, as people type them, into the keys of a table.

Each function returns its keys in the order in which they are to be tried, and none for a blank.
"""

import re
import unicodedata
from typing import Any

# Accents and apostrophes go, and so do the strokes that Unicode does not split off their letters.
_PLAIN = str.maketrans(
    {"Ø": "O", "Ł": "L", "Đ": "D", "Ð": "D", "Þ": "TH", "Æ": "AE", "Œ": "OE"}
    | dict.fromkeys([*range(0x300, 0x370), *map(ord, "'`\u2018\u2019\u02bb\u02bc")])
)
_SEPARATORS = re.compile(r"[\s\-\u2010-\u2015.,;/()\"]+")
_TITLES = {"MR", "MRS", "MS", "MX", "MISS", "DR", "PROF", "REV", "HON", "SIR", "AND", "&"}
_PLACEHOLDERS = {"FNU", "LNU"}  # which officials write for "name unknown"
_SUFFIXES = {"JR", "SR", "II", "III", "IV", "2ND", "3RD", "ESQ", "PHD", "MD"}
_PARTICLES = {"AL", "DA", "DE", "DEL", "DEN", "DER", "DI", "DOS", "DU", "EL", "LA", "LAS"}
_PARTICLES |= {"LOS", "MAC", "MC", "ST", "VAN", "VON"}


def name_keys(name: Any) -> list[str]:
    """Return a name in capitals without accents or punctuation, and then each of its parts.

    Examples
    --------
    >>> name_keys("de la Peña-O'Neil, Jr.")
    ['DELAPENAONEIL', 'PENA', 'ONEIL']
    """
    if not isinstance(name, str) or name == "nan":  # which is what astype(str) makes of a blank
        return []
    text = name.upper()
    if text.isascii() and text.isalpha():
        return [] if text in _PLACEHOLDERS else [text]
    text = unicodedata.normalize("NFKD", text.replace("\u00b4", "")).translate(_PLAIN)
    words = [word for word in _SEPARATORS.split(text) if word]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    while len(words) > 1 and words[0] in _TITLES:
        del words[0]
    if all(len(word) == 1 and word.isascii() for word in words):  # initials, or "N/A"
        return []
    if len(words) > 1 and len(words[-1]) == 1 and words[-1].isascii():
        words.pop()
    return ["".join(words), *(word for word in words if len(word) > 1 and word not in _PARTICLES)]


def postal_keys(code: Any) -> list[str]:
    """Return a postal code in capitals, without spaces, hyphens or leading zeros, then as a ZIP.

    Examples
    --------
    >>> postal_keys("sw1a 1aa"), postal_keys(2139.0)
    (['SW1A1AA'], ['2139'])
    """
    key = _SEPARATORS.sub("", _as_text(code)).upper().lstrip("0")
    return list(dict.fromkeys([key, *zip_keys(code)])) if key else []


def zip_keys(code: Any) -> list[str]:
    """Return a US ZIP code without its leading zeros, or the last four digits of a ZIP+4.

    Examples
    --------
    >>> zip_keys("02139-4307"), zip_keys(21394307), zip_keys("2139")
    (['2139'], ['2139'], ['2139'])
    """
    match = re.fullmatch(r"(\d{3,5})(?:[\s\-\u2010-\u2015]*\d{4}|\s*-)?", _as_text(code))
    return [match[1].lstrip("0")] if match and int(match[1]) else []


def _as_text(code: Any) -> str:
    return re.sub(r"\.0+$", "", str(code).strip().lstrip("'"))
