"""Columns that line up in a terminal, where a Chinese character is two cells wide."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from agentgauge.support.output import one_line


def table(rows: Sequence[Sequence[object]], indent: str = "", widest: int = 1000) -> Iterator[str]:
    """A cell wider than `widest` is not cut, but pushes the rest of its row along."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [min(widest, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield indent + "  ".join(padded).rstrip()
