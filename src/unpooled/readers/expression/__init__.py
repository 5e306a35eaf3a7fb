"""Bulk expression, from whatever tool wrote it. Read `bulk` first."""

from unpooled.readers.expression.bulk import Expression, read_expression
from unpooled.readers.expression.scale import WrongScale

__all__ = ["Expression", "WrongScale", "read_expression"]
