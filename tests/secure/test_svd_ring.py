"""The ring arithmetic and truncation, against Python's integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from unpooled.secure.svd import ring, truncation

MODULUS = 2**64
EDGES = [0, 1, 2**32, 2**63 - 1, 2**63, MODULUS - 1]
word = st.integers(0, MODULUS - 1) | st.sampled_from(EDGES)
side = st.integers(0, 5)


def words(*shape):
    return arrays(np.uint64, shape, elements=word, fill=st.nothing())


def exact(left, right):
    return (left.astype(object) @ right.astype(object) % MODULUS).astype(np.uint64)


@pytest.fixture(scope="module", params=[0, np.inf], ids=["compiled", "numpy"])
def either_multiplier(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ring, "WORTH_COMPILING", request.param)
        yield


@given(st.data(), side, side, side)
def test_product_and_gram_equal_integer_arithmetic(either_multiplier, data, n, p, k):
    left, right = data.draw(words(n, p)), data.draw(words(p, k))
    assert np.array_equal(ring.product(left, right), exact(left, right))
    assert np.array_equal(ring.unpack(ring.gram(left)), exact(left, left.T))


def test_bands_and_strips_join_up_and_a_factor_may_be_signed(either_multiplier):
    random, rows, terms = np.random.default_rng(0), 2 * ring.BAND + 3, ring.TERMS + 37
    shares = random.integers(0, MODULUS, (rows, terms), np.uint64)
    rotation = random.integers(-(2**31), 2**31, (rows, terms), np.int32)
    assert np.array_equal(ring.unpack(ring.gram(shares)), exact(shares, shares.T))
    assert np.array_equal(ring.product(rotation, shares.T), exact(rotation, shares.T))


@given(st.floats(-(2**30), 2**30))
def test_encoding_rounds_to_the_nearest_step(value):
    encoded = ring.encode(np.array([value]), 31)
    assert int(encoded[0]) == round(value * 2**31) % MODULUS
    assert abs(ring.decode(encoded, 31)[0] - value) <= 2**-32


@pytest.mark.parametrize("value", [2.0**31, -(2.0**31), np.inf, np.nan])
def test_overflow_raises(value):
    with pytest.raises(OverflowError):
        ring.encode(np.array([0, value]), 31)


def truncated(values, share_a, pad_a, pad_b, hints_a, bits):
    share_b = values.view(np.uint64) - share_a
    hints_b = truncation.hints(pad_a, pad_b, bits) - hints_a
    opened = truncation.hide(share_a, pad_a, bits) + truncation.hide(share_b, pad_b, bits)
    first = truncation.finish(opened, hints_a, bits, first=True)
    return (first + truncation.finish(opened, hints_b, bits, first=False)).view(np.int64)


@given(st.data(), st.integers(1, 40))
def test_truncation_is_off_by_at_most_one(data, bits):
    most = 2**62 - 2**bits - 1
    values = data.draw(
        arrays(np.int64, 8, elements=st.integers(-most, most) | st.sampled_from([-most, most]))
    )
    results = truncated(values, *data.draw(words(3, 8)), data.draw(words(2, 8)), bits)
    for value, result in zip(values.tolist(), results.tolist(), strict=True):
        assert abs((result << bits) - value) <= 2**bits


@pytest.mark.parametrize("value", [0, 2**26, -(2**27) - 1])
def test_truncation_has_no_bias(value):
    random = np.random.default_rng(0).integers(0, MODULUS, (5, 100_000), np.uint64)
    results = truncated(np.full(100_000, value), *random[:3], random[3:], 28)
    assert results.mean() == pytest.approx(value / 2**28, abs=0.01)
