import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from unpooled.network import codec

ARRAYS = arrays(
    st.sampled_from([bool, np.uint32, np.int64, np.uint64, float]), array_shapes(min_dims=0, min_side=0)
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary()
    | ARRAYS
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)


def packed(value):
    return b"".join(codec.encode(value))


@given(VALUES)
def test_values_survive(value):
    np.testing.assert_equal(codec.decode(memoryview(packed(value)), object), value)


def test_the_size_of_a_small_value_says_nothing_of_it():
    assert len({len(packed(value)) for value in (b"veto", bytes(64), None, True, 3, 2**40, [1.5] * 20)}) == 1


def test_a_transposed_array_survives():
    value = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_equal(codec.decode(memoryview(packed(value)), np.ndarray), value)


@settings(max_examples=300)
@given(VALUES, st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1, max_size=4))
def test_changed_bytes_decode_to_plain_values_or_are_malformed(value, changes):
    data = bytearray(packed(value))
    for position, byte in changes:
        data[position % len(data)] = byte
    with contextlib.suppress(codec.Malformed):
        codec.encode(codec.decode(memoryview(data), object))


@given(VALUES, st.integers(1, 64))
def test_a_cut_or_lengthened_message_is_malformed(value, size):
    for data in (packed(value)[:-size], packed(value) + bytes(size)):
        with pytest.raises(codec.Malformed):
            codec.decode(memoryview(data), object)


def test_the_wrong_type_is_malformed_and_is_not_quoted():
    with pytest.raises(codec.Malformed) as raised:
        codec.decode(memoryview(packed("patient 17")), list[int])
    assert "patient" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize("value", [object(), np.array([{}]), print])
def test_objects_do_not_travel(value):
    with pytest.raises(TypeError):
        codec.encode(value)
