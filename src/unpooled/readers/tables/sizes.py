"""The limits on any table, whatever its format."""

from unpooled.limits import Limit

ROWS = Limit("rows in one table", 20_000_000, "Export only the rows that the study needs.")
COLUMNS = Limit("columns in one table", 250_000, "Export only the columns that the study needs.")
CELLS = Limit("cells in one table", 1_000_000_000, "Export only what the study needs.")


def check_size(rows: int, columns: int, file: object) -> None:
    for limit, size in ((ROWS, rows), (COLUMNS, columns), (CELLS, rows * columns)):
        limit.check(size, file=file)
