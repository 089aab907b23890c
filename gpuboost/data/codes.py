"""Read a categorical column as XGBoost does, for a model that came from one of its files."""

from typing import Any

from gpuboost.data.columns import CATEGORIES, Column
from gpuboost.data.schema import CODES_ONLY, MAX_CATEGORIES, OPEN_CODES, Schema
from gpuboost.data.values import Value, kind_of


def decode(column: Column, categories: tuple[Any, ...], kind: str, may_hold_values: bool) -> Column:
    """The column with categories in place of any codes. `kind` is one of CODE_KINDS.

    A frame, or rows of mixed types, `may_hold_values` where an array of numbers holds codes.
    """
    column = column.with_levels()
    levels = column.levels or []
    if column.kind == CATEGORIES:
        if kind != CODES_ONLY:
            return column
        if not column.has_codes:
            raise ValueError(
                "the XGBoost file has only the codes of its categories, and this column's codes "
                "are not fixed. Pass the codes that training used"
            )
        column = column._replace(levels=list(range(len(levels))))
    used = column.counts()
    if any(kind_of(value) != "numbers" for value in used):
        return column
    if may_hold_values and used and _are_other_numbers(categories):
        raise ValueError(
            "its numbers could be the XGBoost model's categories or their codes. Make it a "
            "categorical column for the first, or pass a float array for the second"
        )
    found = {code: _category_of(code, categories, kind) for code in used}
    return column._replace(levels=[found.get(level) for level in column.levels or []])  # type: ignore[arg-type]


def check_quantity(column: Column) -> None:
    """XGBoost would take a categorical column's codes for the quantities, and we its values."""
    if column.kind == CATEGORIES and column.levels != list(range(len(column.levels or []))):
        raise ValueError(
            "it is categorical, but the model reads it as a quantity, which in XGBoost would be "
            "its codes. Convert it to the numbers that training used"
        )


def keep_codes(before: Schema, after: Schema, is_frame: bool) -> Schema:
    """Of the categories that a table has added to `before`, drop those that were only codes."""
    categories = dict(after.categories)
    for feature in before.codes:
        known = before.categories[feature]
        added = categories[feature][len(known) :]
        are_codes = all(type(value) is int and 0 <= value < MAX_CATEGORIES for value in added)
        if added and are_codes and known == tuple(range(len(known))):
            categories[feature] = tuple(range(max(added) + 1))
        elif are_codes and not (is_frame and _are_other_numbers(known)):
            categories[feature] = known
    return after._replace(categories=categories)


def _are_other_numbers(categories: tuple[Any, ...]) -> bool:
    return any(type(value) is int and value != code for code, value in enumerate(categories))


def _category_of(code: Any, categories: tuple[Any, ...], kind: str) -> Value | None:
    if 0 <= code < len(categories):
        category: Value = categories[int(code)]
        return category
    if kind == OPEN_CODES:
        return None
    raise ValueError(
        f"the XGBoost model reads its numbers as codes from 0 to {len(categories) - 1}, and one is "
        f"{code}. Use NaN for a missing or unknown category"
    )
