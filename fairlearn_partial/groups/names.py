"""Decide which values of a column name a group, and when two names are the same."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Ints, preview

MAX_GROUPS = 200
MAX_NUMERIC_CODES = 30

_NON_ANSWER = re.compile(
    r"[?.*_-]+|unk(nown)?\b.*|#?<?n[./]?a\.?>?|nan|nat|none|null|\\n|\(?(missing|blank)\)?"
    r"|un(specified|disclosed|reported|available|recorded|stated|determined)"
    r"|(declined?|refused?|prefer(red|s)? not|rather not)\b.*|(no|non)[ -]?(answer|response|data)"
    r"|(information )?not (known|available|applicable|provided|reported|recorded|stated|given"
    r"|specified|disclosed|answered|collected)\b.*|(do not|don't) know"
)


def match_key(name: Any) -> Hashable:
    """Return what is left of a name without its case, padding and number format."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
    if isinstance(name, bool | np.bool_) or text in ("false", "true"):
        return float(text == "true")
    return float(text) if re.fullmatch(r"-?\d{1,15}(\.\d*)?", text) else text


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


def read_names(column: pd.Series, where: str, missing_values: Any) -> tuple[Ints, list[Hashable]]:
    """Return each row's position among the column's sorted group names, -1 where unknown."""
    try:
        codes, uniques = pd.factorize(column)
    except TypeError as error:
        raise ValueError(f"{where} holds lists or the like. Pass one value per cell.") from error
    declared = [] if missing_values is None else missing_values
    declared = list(declared) if pd.api.types.is_list_like(declared) else [declared]
    blank = {"", *(match_key(value) for value in declared if not pd.isna(value))}

    # A column of ids is refused without reading all of it.
    values = uniques[: 10 * MAX_GROUPS].tolist()
    names = {i: _tidy(value) for i, value in enumerate(values) if match_key(value) not in blank}
    _check_discrete(list(names.values()), len(uniques) > len(values), where)
    if missing_values is None or declared:
        _check_answers(list(names.values()), where)
    _check_spellings([values[i] for i in names], where)

    order = sorted(
        names, key=lambda i: (0, names[i]) if _is_number(names[i]) else (1, str(names[i]))
    )
    position = np.full(len(values) + 1, -1)
    position[order] = np.arange(len(order))
    return position[codes], [names[i] for i in order]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _tidy(value: Any) -> Any:
    """Undo what saving to a file does to a name: padding, and 1 read back as 1.0."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.strip() if isinstance(value, str) else value


def _check_discrete(names: list[Any], has_more: bool, where: str) -> None:
    fractions = [name for name in names if isinstance(name, float)]
    if fractions:
        raise ValueError(
            f"{where} holds fractions ({preview(fractions, 3)}), not group names. Pass "
            "probabilities as group_proba, and bin a continuous column first."
        )
    if has_more or len(names) > MAX_GROUPS:
        raise ValueError(
            f"{where} has more than {MAX_GROUPS} distinct values, the limit on groups. Check that "
            "it is not an id, and merge small groups or bin a continuous column."
        )
    numbered_from_zero = names and set(names) == set(range(len(names)))
    if sum(map(_is_number, names)) > MAX_NUMERIC_CODES and not numbered_from_zero:
        raise ValueError(
            f"{where} holds {len(names)} distinct numbers and looks continuous. Bin it, or "
            "convert it to text if each number is a group."
        )


def _check_answers(names: list[Any], where: str) -> None:
    keys = {name: match_key(name) for name in names}
    suspects = [n for n, key in keys.items() if isinstance(key, str) and _NON_ANSWER.fullmatch(key)]
    # Surveys mark a non-answer with a code that stands apart from the run 1, 2, 3...
    numbers = {name: key for name, key in keys.items() if isinstance(key, float)}
    apart = [name for name, key in numbers.items() if key < 0 or key in (9, 99, 999, 9999)]
    run = sorted(key for name, key in numbers.items() if name not in apart)
    if len(run) > 1 and run[0] <= 1 and run[-1] - run[0] == len(run) - 1:
        suspects += [name for name in apart if numbers[name] != run[-1] + 1]
    if suspects:
        raise ValueError(
            f"{where} holds what looks like a non-answer: {preview(suspects)}. If that means "
            f"unknown, add it to missing_values, as in missing_values={suspects}. If it is a real "
            "group, rename it or pass missing_values=[]."
        )


def _check_spellings(values: list[Any], where: str) -> None:
    seen: dict[Hashable, Any] = {}
    for value in values:
        first = seen.setdefault(match_key(value), value)
        if first is not value:
            raise ValueError(
                f"{where} holds {first!r} and {value!r}, which differ only in case, padding or "
                "type. Spell each group one way, for example with .str.strip().str.lower()."
            )
