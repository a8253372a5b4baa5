import io

import pytest
from rich.console import Console

from stoker.cli.grid import Grid
from stoker.cli.output import plain

ROWS = [["a1", plain("finished", "green"), 12, ""], ["b", "猫と犬", None, "some words " * 3 + "end"]]


def drawn(grid, width):
    Console(file=(text := io.StringIO()), width=width, color_system=None).print(grid)
    return text.getvalue()


@pytest.mark.parametrize("headers", [["ID", "STATE", "STEPS", ""], [""] * 4])
@pytest.mark.parametrize("rows", [ROWS, [], [["a", "b", 1, ""]], [*ROWS, ["c", "two\nlines", 1, "a\tb"]]])
def test_a_table_looks_as_rich_would_lay_it_out_at_any_width(headers, rows):
    for width in (30, *range(52, 62), 200):
        grid = Grid(headers, rows, right=["STEPS"])
        assert drawn(grid, width).rstrip("\n") == drawn(grid.laid_out(), width).rstrip("\n")
