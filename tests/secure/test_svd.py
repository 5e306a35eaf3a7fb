"""The secure and pooled decompositions, against LAPACK's SVD of the whole matrix."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from secret_sharing import decompose, roles_for, worst_angle

from unpooled.errors import Refusal, SharedRefusal
from unpooled.secure import svd
from unpooled.secure.consortium import Pooled
from unpooled.secure.disclosure import Disclosure, Readers
from unpooled.secure.round import Round
from unpooled.secure.simulation import run_alone, simulate
from unpooled.secure.svd import blinding, local, ring, seat

AXIS = {"rows": 0, "columns": 1}


def with_spectrum(values, shape=(24, 40), seed=0):
    random = np.random.default_rng(seed)
    left, right = (np.linalg.qr(random.normal(size=(length, len(values))))[0] for length in shape)
    return left * values @ right.T


def example(shape=(24, 40), seed=0):
    return with_spectrum(10 * 0.9 ** np.arange(min(shape)), shape, seed)


def secure(matrix, rank, by, sites=3):
    return decompose(np.array_split(matrix, sites, AXIS[by]), rank, by=by)["lead"]


def pooled(matrix, rank, by):
    return (svd.pooled_by_rows if by == "rows" else svd.pooled_by_columns)(matrix, rank)


either_form = pytest.mark.parametrize("form", [secure, pooled])
either_split = pytest.mark.parametrize("by", AXIS)


def assert_equals_lapack(found, matrix, by):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    expected = (right.T if by == "rows" else left)[:, : found.rank]
    assert worst_angle(found.vectors, expected) < 1e-8
    assert abs((found.vectors * expected).sum(axis=0)).min() > 0.9999
    np.testing.assert_allclose(found.vectors.T @ found.vectors, np.eye(found.rank), atol=1e-12)
    np.testing.assert_allclose(found.values, values[: found.rank], rtol=1e-6)


@settings(max_examples=25)
@given(st.data(), st.integers(1, 20), st.integers(1, 20), st.sampled_from(list(AXIS)), st.integers(-4, 7))
def test_any_partition_of_any_shape_and_scale_equals_lapack(data, n, p, by, decades):
    matrix, rank = example((n, p)) * 10.0**decades, data.draw(st.integers(1, min(n, p)))
    cuts = data.draw(st.lists(st.integers(0, matrix.shape[AXIS[by]]), min_size=1, max_size=4))
    found = decompose(np.split(matrix, sorted(cuts), AXIS[by]), rank, by=by)["lead"]
    assert_equals_lapack(found, matrix, by)
    assert_equals_lapack(pooled(matrix, rank, by), matrix, by)


@either_split
@pytest.mark.parametrize("shape", [(51, 70), (70, 51)])
def test_fifty_sites_most_with_one_row_or_column(by, shape):
    assert_equals_lapack(secure(example(shape), 5, by, sites=50), example(shape), by)


@either_split
def test_a_single_entry_that_holds_the_whole_norm_does_not_wrap(by):
    matrix = np.zeros((4, 4))
    matrix[0, 0] = -(2 - 1e-6)  # just below a step of the divisor, which leaves the least room
    for _ in range(5):
        assert_equals_lapack(secure(matrix, 1, by), matrix, by)


def test_a_matrix_larger_than_a_chunk_and_a_strip(monkeypatch):
    monkeypatch.setattr(seat, "CHUNK", 100)
    monkeypatch.setattr(ring, "TERMS", 7)
    assert_equals_lapack(secure(example(), 6, "rows"), example(), "rows")


@pytest.mark.parametrize(
    "values", [np.arange(30.0, 0, -1), [9, 5, 5, 5, 1], [0]], ids=["apart", "tied", "zero"]
)
@pytest.mark.parametrize("count", [1, 4, 30])
def test_a_large_eigensystem_solved_in_steps_is_right(monkeypatch, values, count):
    monkeypatch.setattr(local, "MOST_SOLVED_WHOLE", 5)
    factor = with_spectrum(values, (30, 40))
    eigenvalues, top = local.eigensystem(factor @ factor.T)
    vectors = top(count)
    np.testing.assert_allclose(eigenvalues, np.pad(values, (0, 30))[:30] ** 2, atol=1e-10)
    np.testing.assert_allclose(factor @ factor.T @ vectors, vectors * eigenvalues[:count], atol=1e-10)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-10)


@either_split
@pytest.mark.parametrize("readers", [Readers.LEAD, Readers.SITES, Readers.SOLVER, Readers.EVERYONE])
@pytest.mark.parametrize(
    "roles",
    [
        roles_for(2),
        roles_for(3, others=()),
        roles_for(3, seats=["lead", "s2", "s0"]),
        roles_for(2, others=("lead", "a", "b", "d"), seats=["a", "b", "d"]),
    ],
    ids=["two sites", "lead is a site", "D is a site", "seats apart"],
)
def test_only_readers_get_vectors_and_only_d_the_spectrum(by, readers, roles):
    blocks = np.array_split(example(), len(roles.sites), AXIS[by])
    results = decompose(blocks, 3, by=by, roles=roles, readers=readers)
    first = results[roles.named(readers)[0]]
    assert_equals_lapack(first, example(), by)
    for party, found in results.items():
        assert (found.rank, found.tied) == (3, False if roles.reads(party, readers) else None)
        assert (found.spectrum is not None) == (party == roles.solver)
        if roles.reads(party, readers):
            assert found.vectors.tobytes() == first.vectors.tobytes()
            assert found.values.tobytes() == first.values.tobytes()
        else:
            assert found.vectors is None and found.values is None


@pytest.mark.parametrize("shape", [(24, 40), (60, 10), (60, 8)])
def test_local_rank_merges_the_sites_truncated_decompositions(shape):
    blocks = np.split(example(shape), [2, 12])
    tops = [np.linalg.svd(block, full_matrices=False) for block in blocks]
    merged = np.vstack([top.S[:4, None] * top.Vh[:4] for top in tops])
    assert_equals_lapack(decompose(blocks, 3, local_rank=4)["lead"], merged, "rows")
    assert_equals_lapack(svd.pooled_by_rows(example(shape), 3, local_rank=4), example(shape), "rows")


@either_form
@either_split
def test_a_rule_chooses_the_rank_from_the_spectrum(form, by):
    found = form(with_spectrum([9, 7, 5, 1, 0.5]), lambda spectrum: (spectrum > 2).sum(), by)
    assert found.rank == 3 and found.vectors.shape[1] == 3
    np.testing.assert_allclose(found.spectrum, [9, 7, 5, 1, 0.5] + [0] * 19, rtol=1e-6)


def test_every_party_vets_the_rank_before_anything_opens(monkeypatch):
    disclosure, heard, sent = Disclosure("v", "", "svd", Readers.EVERYONE), [], set()
    send = Round.send
    monkeypatch.setattr(Round, "send", lambda self, phase, *rest: sent.add(phase) or send(self, phase, *rest))

    async def program(consortium):
        async def vet(rank):
            heard.append(rank)
            raise PermissionError

        with pytest.raises(PermissionError):
            await consortium.svd(disclosure, example()[: 8 * consortium.is_site], rank=lambda _: 2, vet=vet)

    run_alone(program(Pooled([disclosure])))
    simulate(program, roles_for(3), [disclosure])
    assert heard == [2] * 5
    assert "verdict" in sent and not {"values", "eigenvectors", "parts"} & sent


@either_form
@either_split
@pytest.mark.parametrize(("rank", "tied"), [(1, False), (2, True), (3, True)])
def test_ties_are_flagged(form, by, rank, tied):
    assert form(with_spectrum([9, 5, 5, 1]), rank, by).tied is tied


@either_form
@either_split
@pytest.mark.parametrize("rank", [0, 4, 5, 25, lambda spectrum: 4])
def test_a_rank_at_the_noise_floor_is_refused(form, by, rank):
    with pytest.raises(SharedRefusal, match="noise floor"):
        form(with_spectrum([9, 5, 1, 1e-5]), rank, by)


@either_form
@either_split
@pytest.mark.parametrize("shape", [(6, 9), (0, 9), (6, 0)])
def test_a_matrix_of_nothing_is_refused(form, by, shape):
    with pytest.raises(SharedRefusal, match="empty or all zero"):
        form(np.zeros(shape), 1, by)


@pytest.mark.parametrize(
    "run",
    [
        *(partial(form, rank=2, by=by) for form in (secure, pooled) for by in AXIS),
        lambda matrix: decompose(np.split(matrix, 2), 2, local_rank=3),
    ],
)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e10, 1e200])
def test_overflow_is_refused_at_the_site_that_holds_it(run, value):
    matrix = example()
    matrix[3, 3] = value
    with pytest.raises(Refusal, match="infinite or too large") as caught:
        run(matrix)
    assert not isinstance(caught.value, SharedRefusal)


def test_sites_whose_matrices_do_not_line_up_are_refused():
    with pytest.raises(SharedRefusal, match="do not line up"):
        decompose([np.ones((2, 5)), np.ones((2, 6))], 1)


def test_a_gram_matrix_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(SharedRefusal, match="past the limit"):
        decompose([np.ones((10**6, 1))] * 2, 1, by="columns")


@either_split
@pytest.mark.parametrize("study", ["covid2site_regular", "autism_regular"])
def test_real_donors(reference, study, by):
    matrix = pd.read_csv(
        reference / "programs/scitd" / study / "tensor_unfolded.csv.gz", index_col=0
    ).to_numpy()
    for sites, rank in (2, 5), (5, 15):
        assert_equals_lapack(secure(matrix, rank, by, sites), matrix, by)


def test_rounding_in_the_gram_matrix_does_not_mix_close_vectors_of_stacked_rows(monkeypatch):
    solve, matrix = blinding.eigensystem, example()
    noise = np.random.default_rng(0).normal(scale=1e-6, size=(24, 24))
    monkeypatch.setattr(blinding, "eigensystem", lambda blinded: solve(blinded + noise + noise.T))
    found = secure(matrix, 24, "rows").vectors
    np.testing.assert_allclose(abs(np.linalg.svd(matrix)[2][:24] @ found), np.eye(24), atol=1e-6)


@pytest.mark.parametrize("rank", [120, 200])
def test_a_real_spectrum_deep_into_its_flat_tail(reference, rank):
    genes = pd.read_csv(reference / "pathways/tcga_brca_array.tsv.gz", sep="\t", index_col=0).to_numpy().T
    matrix = (genes - genes.mean(axis=0)) / genes.std(axis=0)
    assert_equals_lapack(secure(matrix, rank, "rows"), matrix, "rows")
