"""Matching a pandas table's columns by name, so that a model is never fed the wrong one."""

from typing import Any


def columns_of(data: Any) -> list[Any] | None:
    """Return the names of a table's columns, or of the cells in one of its rows, or else None."""
    if hasattr(data, "columns"):
        return list(data.columns)
    return list(data.index) if hasattr(data, "iloc") else None


def in_order(data: Any, wanted: list[Any] | None) -> Any:
    """Put a table's columns in the order that `fit` saw. Data with no names stays as it is."""
    found = columns_of(data)
    if wanted is None or found is None or found == wanted:
        return data
    problems = [
        f"{problem} {sorted(names, key=str)[:8]}"
        for problem, names in [("lacks", {*wanted} - {*found}), ("also has", {*found} - {*wanted})]
        if names
    ]
    if problems or not len(set(found)) == len(found) == len(wanted):
        raise ValueError(
            "This table and the one that the model is trained on differ in their columns: this one "
            f"{' and '.join(problems) or 'cannot be matched, since a name is repeated'}. Give it "
            "the same columns, and encode text before splitting the data. To match the columns by "
            "position instead, pass table.to_numpy()."
        )
    return data[wanted]


def check_parts(model: Any, table: Any) -> None:
    """Raise if a Module inside the model was fitted with any of these columns in another place."""
    found = columns_of(table) or []
    for name, part in model.named_modules() if found else ():
        wanted = part._columns or []
        if len(wanted) == len(found) and any(a != b and a in wanted for a, b in zip(found, wanted)):
            raise ValueError(
                f"The model's part '{name}' was fitted on these columns in another order. Give "
                f"them in that order, as in table[{wanted}]."
            )
