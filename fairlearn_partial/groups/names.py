"""Decide which values of a column name a group, and when two names are the same."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._parameters import preview
from fairlearn_partial._types import Ints

MAX_GROUPS = 200
MAX_NUMERIC_CODES = 30

_NON_ANSWER = re.compile(
    r"^(n ?a|nan|nat|none|null|unk|blank|no (answer|response|data)|non ?response)$"
    r"|\b(unknown|missing|declined?|refused?|(prefer\w*|rather|choose|chose|wish) not|don t know"
    r"|un(specified|disclosed|reported|available|recorded|stated|determined)"
    r"|not (known?|available|applicable|provided|reported|recorded|stated|given|specified"
    r"|disclosed|answer\w*|collected))\b"
)
_SURVEY_CODE = re.compile(r"7+|8+|9+|9+[678]")


def match_key(name: Any) -> Hashable:
    """Return what is left of a name without its case, padding, Unicode form and number format."""
    text = _fold(name)
    if text in ("false", "true"):
        return float(text == "true")
    return float(text) if re.fullmatch(r"-?\d{1,15}(\.\d*)?", text) else text


def find_name(name: Any, names: list[Any]) -> int | None:
    """Return the position of a name: as it is spelt, or else the only one with its `match_key`."""
    if name in names:
        return names.index(name)
    key = match_key(name)
    matches = [k for k, other in enumerate(names) if match_key(other) == key]
    return matches[0] if len(matches) == 1 else None


def join_name(parts: Sequence[Hashable]) -> Hashable:
    """Name an intersection as fairlearn does."""
    if len(parts) == 1:
        return parts[0]
    return ",".join(str(part).replace("\\", "\\\\").replace(",", "\\,") for part in parts)


def split_name(name: Any) -> tuple[Hashable, ...]:
    """Return the parts of an intersection's name."""
    if isinstance(name, tuple):
        return name
    return tuple(re.sub(r"\\(.)", r"\1", p) for p in re.findall(r"(?:\\.|[^,])+", str(name)))


def all_are_groups(missing_values: Any) -> bool:
    """Return whether the user vouches for every value, by listing none as missing."""
    return pd.api.types.is_list_like(missing_values) and len(missing_values) == 0


def read_names(
    column: pd.Series, where: str, missing_values: Any, *, are_groups: bool
) -> tuple[Ints, list[Hashable]]:
    """Return each row's position among the column's sorted names, or -1 where it is unknown.

    If the values `are_groups`, and not strata, those that look like non-answers are refused.
    """
    nested = (
        f"{where} holds lists or the like. Pass one value per cell, in as many columns as needed."
    )
    try:
        codes, uniques = pd.factorize(column)
    except TypeError as error:
        raise ValueError(nested) from error
    blank, as_given = _blank_keys(missing_values), all_are_groups(missing_values)

    # A column of ids is refused without reading all of it.
    values = uniques[: 10 * MAX_GROUPS].tolist()
    if any(isinstance(value, tuple) for value in values):
        raise ValueError(nested)
    # A nullable column can hold NaN beside its own kind of missing value.
    shown = [
        i for i, value in enumerate(values) if value == value and match_key(value) not in blank
    ]
    counts = np.bincount(codes + 1)[1:]
    name_of = _choose_spellings({values[i]: int(counts[i]) for i in shown}, merge=not as_given)
    names = sorted(set(name_of.values()), key=lambda n: (0, n) if _is_number(n) else (1, str(n)))
    if are_groups and not as_given:
        _check_discrete(names, where)
        _check_answers(names, where)
    if len(uniques) > len(values) or len(names) > MAX_GROUPS:
        raise ValueError(
            f"{where} has more than {MAX_GROUPS} distinct values, which is the limit. Check that "
            "it is not an id, and merge rare values or bin a continuous column."
        )
    if not as_given:
        _check_number_formats(names, where)

    position = np.full(len(values) + 1, -1)
    position[shown] = [names.index(name_of[values[i]]) for i in shown]
    return position[codes], names


def _choose_spellings(counts: dict[Any, int], *, merge: bool) -> dict[Any, Hashable]:
    """Return the name that each value stands for, given how many rows hold each.

    Texts that differ only in case, padding or Unicode form take the commonest of their spellings,
    or without `merge` each keep their own.
    """
    variants = defaultdict(list)
    for value in counts:
        variants[_fold(value) if isinstance(value, str | bytes) else value].append(value)
    name_of: dict[Any, Hashable] = {}
    for alike in variants.values():
        totals: Counter[Any] = Counter()
        for value in alike:
            totals[_tidy(value)] += counts[value]
        commonest = min(totals, key=lambda name: (-totals[name], str(name)))
        name_of |= {value: commonest if merge or len(alike) == 1 else value for value in alike}
    return name_of


def unused_names(declared: list[Any], names: list[Hashable], missing_values: Any) -> list[Hashable]:
    """Return the declared values that would name further groups."""
    taken = _blank_keys(missing_values) | set(map(match_key, names))
    unused = [
        _tidy(v) for key, v in {match_key(v): v for v in declared}.items() if key not in taken
    ]
    odd = [] if all_are_groups(missing_values) else _non_answers(names + unused)
    return [name for name in unused if name not in odd]


def _blank_keys(missing_values: Any) -> set[Hashable]:
    listed = missing_values if pd.api.types.is_list_like(missing_values) else [missing_values]
    return {"", *(match_key(value) for value in listed if not pd.isna(value))}


def _fold(name: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(_tidy(name))).casefold().split())


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _tidy(value: Any) -> Any:
    """Undo what saving to a file does to a name: padding, bytes, and 1 read back as 1.0."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value


def _check_discrete(names: list[Any], where: str) -> None:
    keys = [name if isinstance(name, float) else match_key(name) for name in names]
    fractions = [key for key in keys if isinstance(key, float) and not key.is_integer()]
    if fractions:
        raise ValueError(
            f"{where} holds fractions ({preview(fractions, 3)}), not group names. Pass "
            "probabilities as group_proba, and bin a continuous column first."
        )
    numbered_from_zero = set(names) == set(range(len(names)))
    if sum(map(_is_number, names)) > MAX_NUMERIC_CODES and not numbered_from_zero:
        raise ValueError(
            f"{where} holds over {MAX_NUMERIC_CODES} distinct numbers and looks continuous. Bin "
            "it, or pass missing_values=[] if each number is a group."
        )


def _odd_codes(codes: list[int], n_texts: int) -> list[int]:
    """Return the numbers, given in order, that stand apart as surveys' codes for no answer do."""
    negative, rest = [code for code in codes if code < 0], [code for code in codes if code >= 0]
    if n_texts > 1 and all(code == 0 or _SURVEY_CODE.fullmatch(str(code)) for code in rest):
        return codes
    apart = [code for i, code in enumerate(rest) if code != rest[0] + i]
    follows_a_run = len(rest) - len(apart) > 1 and rest[0] <= 1
    if not (follows_a_run and all(_SURVEY_CODE.fullmatch(str(code)) for code in apart)):
        apart = []
    return negative + apart if len(rest) + n_texts > 1 else []


def _non_answers(names: list[Any]) -> list[Any]:
    keys = {name: match_key(name) for name in names}
    codes = sorted(int(key) for key in keys.values() if isinstance(key, float))
    odd = _odd_codes(codes, len(names) - len(codes))
    return [
        name
        for name, key in keys.items()
        if key in odd
        or re.fullmatch(r"[?.*_-]+|\\n", str(key))
        or _NON_ANSWER.search(" ".join(re.findall(r"[^\W_]+", str(key))))
    ]


def _check_answers(names: list[Any], where: str) -> None:
    if suspects := _non_answers(names):
        raise ValueError(
            f"{where} holds what looks like a non-answer: {preview(suspects)}. If that means "
            f"unknown, add it to missing_values, as in missing_values={suspects}. If it is a real "
            "group, rename it or pass missing_values=[]."
        )


def _check_number_formats(names: list[Any], where: str) -> None:
    seen: dict[Hashable, Any] = {}
    for name in names:
        first = seen.setdefault(match_key(name), name)
        if first is not name:
            raise ValueError(
                f"{where} holds {first!r} and {name!r}, which are one number written in two ways. "
                "Write it in one way, or pass missing_values=[] if they are two groups."
            )


def place(group: Hashable, names: list[Hashable]) -> int:
    """Return the position of a group that the user names; an intersection may be a tuple."""
    if (
        position := find_name(join_name(group) if isinstance(group, tuple) else group, names)
    ) is None:
        raise ValueError(f"{group!r} is not among the groups: {preview(names, 20)}.")
    return position
