"""Values as bytes: a padded MessagePack tree, then the raw bytes of its arrays, which are never copied.

A value is None, a bool, number, string or bytes, a numeric array, or a list, dict or dataclass of values.
The receiver names the type that it expects. Nothing in a message can name a class or run code.
"""

import dataclasses
import math
from functools import cache
from typing import Any

import msgpack
import numpy as np
from pydantic import ConfigDict, TypeAdapter

_DTYPES = ("|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8")
_ALIGNMENT = 8
_TREE_PADDING = 256
"""The hub sees sizes, which must not tell a veto from a consent, or a small number from a large."""
_LARGEST_TREE = 16 * 2**20  # bytes; as Python objects a tree can take many times its size


class Malformed(ValueError):
    """Bytes that are not a value of the expected type."""


def encode(value: object) -> list[memoryview]:
    """The pieces which, joined, are `value`."""
    arrays: list[memoryview] = []

    def plain(item: object) -> object:
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray) and item.dtype.str in _DTYPES:
            arrays.append(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
            if padding := -item.nbytes % _ALIGNMENT:
                arrays.append(memoryview(bytes(padding)))
            return msgpack.ExtType(_DTYPES.index(item.dtype.str), msgpack.packb(item.shape))
        if dataclasses.is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        raise TypeError(f"a message cannot carry {getattr(item, 'dtype', type(item))}")

    tree = msgpack.packb(value, default=plain)
    if len(tree) > _LARGEST_TREE:
        raise TypeError("bulk data must travel as arrays")
    return [
        memoryview(len(tree).to_bytes(_ALIGNMENT, "little") + tree + bytes(-len(tree) % _TREE_PADDING)),
        *arrays,
    ]


def decode(data: memoryview, kind: Any) -> Any:
    """The value of type `kind` in `data`. Its arrays share the memory of `data`."""
    position = 0

    def take(size: int, padded_to: int = _ALIGNMENT) -> memoryview:
        nonlocal position
        start, position = position, position + size + -size % padded_to
        if position > len(data):
            raise ValueError("too short")
        return data[start : start + size]

    def array(code: int, packed_shape: bytes) -> object:
        shape, dtype = msgpack.unpackb(packed_shape), np.dtype(_DTYPES[code])
        if len(shape) > 8 or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError("not a shape")
        return np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    try:
        size = int.from_bytes(take(_ALIGNMENT), "little")
        if size > _LARGEST_TREE:
            raise ValueError("too long")
        tree = msgpack.unpackb(take(size, _TREE_PADDING), ext_hook=array)
        if position != len(data):
            raise ValueError("trailing bytes")
        return _checker(kind).validate_python([tree])[0]
    except (ValueError, TypeError, IndexError, OverflowError, msgpack.UnpackException):
        # The cause could quote the content, which is not for logs.
        raise Malformed(f"not a {getattr(kind, '__name__', kind)}") from None


@cache
def _checker(kind: Any) -> TypeAdapter[Any]:
    # Inside a list, because pydantic takes no configuration for a bare dataclass.
    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))
