"""Read a categorical column as XGBoost does, for a model that came from one of its files."""

from typing import Any

from gpuboost.data.columns import CATEGORIES, Column
from gpuboost.data.schema import CODES_ONLY, OPEN_CODES
from gpuboost.data.values import Value, kind_of


def decode(column: Column, categories: tuple[Any, ...], kind: str, is_frame: bool) -> Column:
    """The column with categories in place of any codes. `kind` is one of CODE_KINDS."""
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
    if is_frame and used and _are_other_numbers(categories):
        raise ValueError(
            "its numbers could be the XGBoost model's categories or their codes. Make it a "
            "categorical column for the first, or pass an array for the second"
        )
    found = {code: _category_of(code, categories, kind) for code in used}
    return column._replace(levels=[found.get(level) for level in column.levels or []])  # type: ignore[arg-type]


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
