"""What each party receives during `svd`, and what it can make of that."""

import hashlib
from collections import Counter
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import ks_2samp, ortho_group
from secret_sharing import by_phase, decompose, roles_for

from unpooled.network.endpoint import Endpoint
from unpooled.secure.disclosure import Disclosure, Readers
from unpooled.secure.randomness import Stream
from unpooled.secure.round import Round
from unpooled.secure.simulation import simulate
from unpooled.secure.svd import local, ring, truncation
from unpooled.secure.svd.precision import GRAM_BITS, PRODUCT_BITS, ROTATION_BITS, ROW_BITS, uncertainty
from unpooled.secure.svd.seat import A, B, D, Seat, revealed

SIDE, RANK = 60, 10
ROLES = {
    "seats are sites": roles_for(3, others=(), seats=["s1", "s2", "s0"]),
    "seats apart": roles_for(3, others=("lead", "a", "b", "d"), seats=["a", "b", "d"]),
}
any_roles = pytest.mark.parametrize("roles", ROLES.values(), ids=ROLES)
any_split = pytest.mark.parametrize(
    ("by", "shape"), [("rows", (SIDE, 90)), ("rows", (90, SIDE)), ("columns", (SIDE, 90))]
)


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    """Every secret of a run, by party and purpose. Repeatable, and a test may replace any."""
    drawn = {}

    def secret(endpoint, purpose):
        name = endpoint.me, purpose
        return drawn.setdefault(name, hashlib.sha256(repr(name).encode()).digest())

    monkeypatch.setattr(Endpoint, "secret", secret)
    return drawn


def split(shape, by):
    return np.array_split(np.random.default_rng(0).normal(size=shape), 3, by == "columns")


def record(blocks, roles, by="rows", rank=RANK, readers=Readers.EVERYONE):
    return by_phase(partial(decompose, blocks, rank, by=by, roles=roles, readers=readers))


def shares_in(view, party):
    """The ring elements that came from others, except those of the one `sum`."""
    return {
        (phase, sender): value
        for (phase, sender), value in view.items()
        if getattr(value, "dtype", None) == np.uint64 and sender != party and not phase.startswith("norm")
    }


def looks_uniform(words):
    """Each of the top 32 bits is set half of the time, within 6 standard errors."""
    bits = words.reshape(-1, 1) >> np.arange(32, 64, dtype=np.uint64) & 1
    return abs(bits.mean(axis=0) - 0.5).max() < 3 / np.sqrt(words.size)


def correlation(first, second):
    return abs(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def blinded_matrix(views, roles):
    halves = [views[roles.solver]["blinded", seat] for seat in roles.seats[:2]]
    return ring.decode(ring.unpack(halves[0] + halves[1]), PRODUCT_BITS)


def rotation(views, roles):
    return views[roles.seats[B]]["rotation", roles.seats[A]] / 2**ROTATION_BITS


@any_roles
@any_split
def test_all_that_a_seat_receives_is_masked_by_a_secret_that_it_lacks(secrets, roles, by, shape):
    """Hold the data and every secret that the seat knows, and draw the others again."""
    blocks = split(shape, by)
    for party in roles.seats:
        view = record(blocks, roles, by)[party]
        known = {value for value in view.values() if isinstance(value, bytes)}
        for (owner, purpose), value in secrets.items():
            if owner != party and value not in known:
                secrets[owner, purpose] = hashlib.sha256(value).digest()
        before, after = shares_in(view, party), shares_in(record(blocks, roles, by)[party], party)

        changes = {name: after[name] - before[name] for name in before}
        assert changes and all(map(looks_uniform, changes.values()))
        for (one, first), (other, second) in combinations(changes.items(), 2):
            if first.shape == second.shape:  # no mask serves twice, except to cancel in an opening
                assert looks_uniform(first - second)
                assert looks_uniform(first + second) or one[0] == other[0] in ("blinded", "parts")


@any_roles
@any_split
def test_no_view_correlates_with_another_sites_data_or_gram_block(roles, by, shape):
    blocks, compared = split(shape, by), set()
    views = record(blocks, roles, by)
    grams = [block.T @ block if by == "rows" else block @ block.T for block in blocks]
    stack = np.vstack([local.compress(block) for block in blocks]) if by == "rows" else np.hstack(blocks)
    for party in roles.parties:
        seen = [ring.decode(words, 0) for words in shares_in(views[party], party).values()]
        if party == roles.solver:
            seen.append(ring.pack(np.tril(blinded_matrix(views, roles), -1)))
        private = [ring.pack(np.tril(stack @ stack.T, -1))]
        for site, block, gram in zip(roles.sites, blocks, grams, strict=True):
            if site != party:
                private += [block, local.compress(block), ring.pack(np.tril(gram, -1))]
        for mine in seen:
            for theirs in private:
                if mine.size == theirs.size:
                    assert correlation(mine, theirs) < 5 / np.sqrt(mine.size)
                    compared.add(party)
    assert compared == set(roles.seats)


def test_two_seats_together_learn_a_covariance_but_not_the_rows():
    blocks, roles = split((SIDE, 90), "rows"), ROLES["seats apart"]
    views = record(blocks, roles)
    joined = ring.decode(views["a"]["rows", "s1"] + views["b"]["rows", "s1"], 0)
    assert correlation(joined.T @ joined, blocks[1].T @ blocks[1]) > 0.999999
    assert correlation(joined, blocks[1]) < 0.2


@pytest.mark.parametrize("height", [1, 12])
def test_what_a_site_shares_depends_on_its_covariance_alone(height):
    rows = np.random.default_rng(0).normal(size=(height, 30))
    for other in -rows, local.random_rotation(Stream(bytes(32)), height) @ rows:
        np.testing.assert_allclose(local.compress(other), local.compress(rows), atol=1e-9)


@any_split
def test_each_role_receives_these_messages_and_no_others(by, shape):
    others = ("lead", "a", "b", "d", "c1", "c2", "c3")
    roles = roles_for(3, others, seats=others[1:4], committee=others[4:])
    views = record(split(shape, by), roles, by, readers=Readers.LEAD)
    stacked = by == "rows" and shape[0] < shape[1]
    truncations = ["gram", "turned", *["left"] * stacked]
    holder = {"pair", "layout", "rotation", *(f"{name}.0.padded" for name in truncations)}
    holder |= {"rows", "spread"} if stacked else {"block"}
    expected = {
        "a": holder,
        "b": holder
        | {"eigenvectors", *["gram-part"] * stacked, *(f"{name}.0.hints" for name in truncations)},
        "d": {"size", "norm.subtotal", "scale", "layout", "pair", "blinded", "spectrum", *["rows"] * stacked},
        "lead": {"parts", "values", "vectors"},
        "s0": {"scale"},
        "c1": {"norm.share"},
    }
    for party, phases in expected.items():
        assert {phase for phase, _ in views[party]} == {*phases, "verdict"}
        assert views[party]["verdict", "d"] == RANK


@any_split
def test_parties_outside_the_seats_and_readers_hear_only_scale_and_verdict(by, shape):
    roles = roles_for(3, others=("lead", "a", "b", "d"), seats=["a", "b", "d"], committee=["a", "b", "d"])
    views = record(split(shape, by), roles, by, readers=Readers.SOLVER)
    assert set(views["lead"]) == {("verdict", "d")}
    assert set(views["s1"]) == {("scale", "d"), ("verdict", "d")}
    assert np.log2((views["s1"]["scale", "d"].divisor / 1.5) ** 2) == pytest.approx(13)  # 5,400 rounded up
    for holder in "ab":
        assert not {phase for phase, _ in views[holder]} & {"scale", "values", "vectors", "norm.subtotal"}


@any_roles
@any_split
def test_the_view_of_d_does_not_correlate_with_the_rotation(roles, by, shape):
    views = record(split(shape, by), roles, by)
    blinded, turn = blinded_matrix(views, roles), rotation(views, roles)
    assert not any(phase == "rotation" for phase, _ in views[roles.solver])
    np.testing.assert_allclose(turn @ turn.T, np.eye(SIDE), atol=1e-7)
    for guess in blinded, np.linalg.eigh(blinded)[1]:
        assert correlation(guess, turn) < 5 / SIDE


def test_the_rotation_is_haar_rather_than_what_qr_returns():
    turn = rotation(record(split((200, 200), "rows"), ROLES["seats apart"]), ROLES["seats apart"])
    assert abs(np.trace(turn)) < 4  # standard normal; QR's own signs give about -8


def test_small_rotations_are_distributed_as_scipys_haar_rotations():
    stream, peers = Stream(bytes(32)), ortho_group.rvs(4, 2_000, random_state=0)
    drawn = np.array([local.random_rotation(stream, 4) for _ in peers])

    def statistics(turns):
        traces = np.einsum("nii->n", turns), np.einsum("nij,nji->n", turns, turns)
        return [*turns.reshape(-1, 16).T, *traces, np.linalg.det(turns).round()]

    assert ks_2samp(statistics(drawn), statistics(peers), axis=1, method="asymp").pvalue.min() > 1e-3


def recovery_from_rounding_noise():
    """How well D estimates R for data of low rank, taking its pads' low bits for the rounding noise N.

    D is shown R G R' + R N' + other noise. It removes the top eigenvectors, and multiplies the rest by N.
    """
    side, roles, random = 150, ROLES["seats apart"], np.random.default_rng(0)
    matrix = random.normal(size=(side, 3)) @ random.normal(size=(3, 200))
    views = record(np.split(matrix, 3), roles, rank=3)

    dealer = Seat(None, D, {A: views["a"]["pair", "d"], B: views["d"]["pair", "b"]})
    pads = dealer.mask(A, "turned.0.pad", (side, side)) + dealer.mask(B, "turned.0.pad", (side, side))
    noise = pads % 2**ROTATION_BITS / 2**ROTATION_BITS - 0.5
    values, vectors = np.linalg.eigh(blinded_matrix(views, roles) * 2**GRAM_BITS)
    rest = vectors * np.where(abs(values) < 3 * np.sqrt(side), values, 0) @ vectors.T
    return correlation(rest @ noise, rotation(views, roles))


def test_d_cannot_recover_the_rotation_from_rounding_noise():
    assert recovery_from_rounding_noise() < 0.03


def test_d_would_recover_the_rotation_without_the_first_step_of_truncation(monkeypatch):
    monkeypatch.setattr(truncation, "coarsen", lambda words, bits: words)
    assert recovery_from_rounding_noise() > 0.2


def test_rounding_comes_from_the_seed_that_d_lacks(secrets):
    roles, disclosure = ROLES["seats are sites"], Disclosure("v", "", "svd", Readers.LEAD)

    async def program(consortium):
        seat = await Seat.take(Round(consortium.endpoint, roles, disclosure, "v"))
        if seat.place == D:
            return await seat.deal_truncation("halves", 4_000)
        return await seat.truncate("halves", np.full(4_000, 2**ROTATION_BITS // 4, np.uint64))

    def rounded():
        shares = simulate(program, roles, [disclosure])
        return shares[roles.seats[A]] + shares[roles.seats[B]]

    before = rounded()
    secrets[roles.seats[A], "v.pair"] = bytes(32)
    assert set(before) == {0, 1}
    assert correlation(before, rounded()) < 0.08


@any_split
def test_openings_carry_no_low_bits_of_an_exact_product(by, shape):
    views = record(split(shape, by), ROLES["seats apart"], by)
    opened = [
        value
        for view in views.values()
        for (phase, _), value in view.items()
        if phase in ("blinded", "parts")
    ]
    assert len(opened) == 5
    assert not any((words % 2**ROTATION_BITS).any() for words in opened)
    assert not any((views["lead"]["parts", seat] % 2**ROW_BITS).any() for seat in "abd")


def test_a_seat_that_reads_an_opening_sees_the_other_two_parts_only_as_a_sum(secrets):
    roles, disclosure = ROLES["seats are sites"], Disclosure("v", "", "svd", Readers.LEAD)
    a, b, d = roles.seats

    async def program(consortium):
        seat = await Seat.take(Round(consortium.endpoint, roles, disclosure, "1.v"))
        await seat.reveal("parts", np.zeros(4_000, np.uint64), among=(A, B, D), to=a, drop=ROTATION_BITS)
        if seat.place == A:
            return await revealed(seat.round, "parts", among=(A, B, D), shape=(4_000,))
        return None

    before = by_phase(partial(simulate, program, roles, [disclosure]))[a]
    secrets[b, "1.v.pair"] = bytes(32)
    after = by_phase(partial(simulate, program, roles, [disclosure]))[a]
    assert all(looks_uniform(after["parts", seat] - before["parts", seat]) for seat in (b, d))
    assert abs(ring.decode(simulate(program, roles, [disclosure])[a], ROTATION_BITS)).max() <= 1


@any_split
def test_no_stream_is_drawn_by_more_than_a_pair(monkeypatch, by, shape):
    uses, start = Counter(), Stream.__init__
    monkeypatch.setattr(Stream, "__init__", lambda stream, seed: uses.update([seed]) or start(stream, seed))
    record(split(shape, by), ROLES["seats apart"], by)
    assert max(uses.values()) == 2


def test_the_rotation_comes_from_a_secret_of_a(secrets):
    blocks, roles = split((SIDE, 90), "rows"), ROLES["seats apart"]
    before = rotation(record(blocks, roles), roles)
    secrets["a", "1.vectors.rotation"] = bytes(32)
    assert correlation(before, rotation(record(blocks, roles), roles)) < 5 / SIDE


@pytest.mark.parametrize("side", [2, 30, 150])
@pytest.mark.parametrize("rank", [1, 150])
def test_the_eigenvalues_that_d_sees_are_within_the_stated_uncertainty(side, rank):
    random, roles = np.random.default_rng(0), ROLES["seats apart"]
    matrix = random.normal(size=(side, rank)) @ random.normal(size=(rank, 200))
    views = record(np.array_split(matrix, 3), roles, rank=1)
    exact = (np.linalg.svd(matrix, compute_uv=False)[::-1] / views["s0"]["scale", "d"].divisor) ** 2
    assert (abs(np.linalg.eigvalsh(blinded_matrix(views, roles)) - exact) < uncertainty(exact)).all()
