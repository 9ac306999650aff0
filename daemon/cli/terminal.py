"""Text that is safe to print, and lined up in columns."""


def printable(text: object) -> str:
    """An instrument's reply must not be able to send the terminal escape codes."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in str(text))


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return printable("\n".join(lines))
