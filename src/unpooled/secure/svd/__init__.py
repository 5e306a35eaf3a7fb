"""The top singular values and vectors of a matrix that sites hold by rows or by columns.

Read `protocol` first. It calls `survey`, `sharing` and `blinding` in turn, and those use the joint steps in
`seat`. `ring`, `kernel`, `truncation`, `precision`, `spectrum` and `local` are arithmetic, without I/O.
"""

from unpooled.secure.svd.local import pooled_by_columns, pooled_by_rows
from unpooled.secure.svd.protocol import Vet, by_columns, by_rows
from unpooled.secure.svd.spectrum import Decomposition, Rank

__all__ = ["Decomposition", "Rank", "Vet", "by_columns", "by_rows", "pooled_by_columns", "pooled_by_rows"]
