"""Columns that line up in a terminal, where a Chinese character is two cells wide."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from agentgauge.support.output import one_line


def table(rows: Sequence[Sequence[object]], indent: str = "", widest: int = 1000) -> Iterator[str]:
    """A cell wider than `widest` is not cut, but pushes the rest of its row along."""
    columns = [_padded(column, widest) for column in zip(*rows, strict=True)]
    return (indent + "  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _padded(column: Sequence[object], widest: int) -> list[str]:
    cells = [one_line(str(cell)) for cell in column]
    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    width = min(widest, max(lengths))
    return [cell + " " * (width - length) for cell, length in zip(cells, lengths, strict=True)]
