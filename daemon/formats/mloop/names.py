"""Names for M-LOOP's parameters, whose own labels may be missing, repeated or unfit for a log."""

from typing import Any

from shotloop.daemon.config.parameters import MAX_DIMENSIONS
from shotloop.daemon.core.schema import MAX_NAME


def parameter_names(labels: list[Any], count: int) -> list[str]:
    """The labels as far as they can serve, and otherwise param1, param2... as in M-LOOP."""
    if not 1 <= count <= MAX_DIMENSIONS:
        raise ValueError(f"num_params should be from 1 to {MAX_DIMENSIONS}, not {count}")
    names: dict[str, None] = {}
    for index in range(count):
        label = labels[index] if index < len(labels) and isinstance(labels[index], str) else ""
        name = "".join(c if c.isprintable() and c != "/" else "_" for c in label.strip())
        name = name[: MAX_NAME - 10] if name.strip(".") else f"param{index + 1}"
        while name in names:
            name += f"_{index + 1}"
        names[name] = None
    return list(names)
