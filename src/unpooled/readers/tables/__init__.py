"""Any table, as people save it, seen through the study's names.

`formats` opens a file, with `delimited` and `layout` for text. `columns` gives its labels and `numbers`.
"""

from unpooled.readers.tables.columns import Table
from unpooled.readers.tables.formats import damaged, read_table

__all__ = ["Table", "damaged", "read_table"]
