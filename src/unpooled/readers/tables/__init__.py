"""Any table, as people save it, seen through the study's names.

`formats` opens a file: text through `delimited` and `body`, and spreadsheets through `workbooks`; `layout` finds
the header in both. `columns` holds the result, and gives its labels and its `numbers`.
"""

from unpooled.readers.tables.columns import Table
from unpooled.readers.tables.formats import damaged, read_table

__all__ = ["Table", "damaged", "read_table"]
