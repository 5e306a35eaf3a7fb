import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parties import Views, run, site_names

from unpooled.errors import Refusal
from unpooled.secure import fixed_point
from unpooled.secure.consortium import Pooled
from unpooled.secure.disclosure import Disclosure, Readers
from unpooled.secure.fixed_point import FixedPoint
from unpooled.secure.randomness import Stream
from unpooled.secure.simulation import run_alone

TOTAL = Disclosure("total", "A total.", "sum", Readers.LEAD, times=2)


def summed(arrays, watcher=None, **options):
    held = dict(zip(site_names(len(arrays)), arrays, strict=True))

    async def program(consortium):
        return await consortium.sum(TOTAL, held.get(consortium.me, np.zeros_like(arrays[0])), **options)

    return run(program, held, [TOTAL], watcher=watcher)


@given(st.integers(2, 9), st.integers(-8, 15), st.integers(0, 2**32))
def test_floats_add_to_the_precision_asked_for(sites, exponent, seed):
    bound, rng = 10.0**exponent, np.random.default_rng(seed)
    arrays = bound * rng.uniform(-1, 1, (sites, 2, 3)) * 10.0 ** rng.integers(-12, 1, (2, 3))
    exact = np.apply_along_axis(math.fsum, 0, arrays)
    results = summed(list(arrays), bound=bound, precision=1e-12)
    np.testing.assert_allclose(results.pop("lead"), exact, rtol=1e-15, atol=sites * 0.5e-12)
    assert all(result is None for result in results.values())


@pytest.mark.parametrize("bound", [1.0, 2.0**10, 3e9, 2**58])
@pytest.mark.parametrize("sign", [1, -1])
def test_every_site_may_sit_at_the_bound(bound, sign):
    assert summed([np.array(sign * bound)] * 7, bound=bound)["lead"] == 7 * sign * bound


@given(st.lists(st.integers(-(2**55), 2**55), min_size=2, max_size=6))
def test_integers_add_exactly(values):
    assert summed([np.array([value]) for value in values], bound=2**55)["lead"].tolist() == [sum(values)]


@given(st.floats(-(2.0**126), 2.0**126) | st.integers(-9, 9).map(lambda halves: halves * 2.0**63))
def test_two_words_hold_a_number_exactly(value):
    fixed = FixedPoint(words=2, fraction_bits=0)
    low, high = (encoded := fixed.encode(np.array(value)))[:, 0].tolist()
    assert low + high * 2**64 == round(value) % 2**128
    assert fixed.decode(encoded).tolist() == [round(value)]


@given(st.integers(0, 2**128 - 1), st.integers(0, 2**128 - 1))
def test_two_words_carry_as_python_integers_do(a, b):
    def words(number):
        return np.array([[number % 2**64], [number % 2**128 >> 64]], np.uint64)

    total, difference = words(a), words(a)
    fixed_point.add(total, words(b))
    fixed_point.subtract(difference, words(b))
    assert (total == words(a + b)).all()
    assert (difference == words(a - b)).all()


def test_one_word_is_used_where_it_is_enough():
    assert FixedPoint.holding(1e3, 1e-12).words == 1
    assert FixedPoint.holding(1e9, 1e-12).words == 2
    with pytest.raises(ValueError, match="do not fit"):
        FixedPoint.holding(1e30, 1e-12)


@pytest.mark.parametrize("value", [10.5, -10.5, np.nan, np.inf])
def test_overflow_raises_and_does_not_quote_the_value(value):
    with pytest.raises(Refusal, match="past the bound") as raised:
        summed([np.array([1.0]), np.array([value]), np.array([2.0])], bound=10)
    assert "10.5" not in str(raised.value)
    with pytest.raises(Refusal, match="past the bound"):
        run_alone(Pooled([TOTAL]).sum(TOTAL, [value], bound=10))


def test_no_party_sees_a_trace_of_another_sites_summand():
    arrays, views = list(np.random.default_rng(0).uniform(-1, 1, (5, 20_000))), Views()
    summed(arrays, views, bound=1)
    checked = 0
    for party, view in views.items():
        for seen in view:
            value = seen.value[1] if seen.step.endswith("share") else seen.value
            if isinstance(value, np.ndarray) and seen.sender != party:
                masked = value[0].view(np.int64).astype(float)
                assert max(abs(np.corrcoef(masked, array)[0, 1]) for array in arrays) < 0.04
                assert masked.std() == pytest.approx(2**64 / 12**0.5, rel=0.02)
                checked += 1
    assert checked == 2 + 3  # the arrays of the two sites outside the committee, and the subtotals


def test_masks_are_fresh_for_each_site_member_call_and_run():
    async def program(consortium):
        for _ in range(2):
            await consortium.sum(TOTAL, 0, bound=1)

    views = Views()
    for _ in range(2):
        run(program, site_names(4), [TOTAL], watcher=views)
    shares = [seen.value[1] for view in views.values() for seen in view if seen.step.endswith("share")]
    seeds = [share for share in shares if isinstance(share, bytes)]
    assert len(set(seeds)) == len(seeds) == 2 * 2 * 4 * 2


def test_sites_that_disagree_on_shape_or_kind_do_not_get_a_wrong_sum():
    with pytest.raises(Refusal, match="wrong shape"):
        summed([np.ones(3), np.ones(4), np.ones(3)], bound=1)
    with pytest.raises(ValueError, match="number format"):
        summed([np.ones(3), np.ones(3, int), np.ones(3)], bound=1)


def test_the_stream_is_aes_in_counter_mode():
    # AES-256 of the zero block under the zero key.
    assert Stream(bytes(32)).words(2).tobytes().hex() == "dc95c078a2408989ad48a21492842087"
    stream = Stream(bytes(32))
    pieces = np.concatenate([stream.words(9001), stream.words(20_000)])
    assert (pieces == Stream(bytes(32)).words(29_001)).all()
    assert len(np.unique(pieces)) == len(pieces)
