"""The operation from start to end, as every party runs it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import numpy as np

from unpooled.arrays import Floats, Words
from unpooled.secure.round import Round
from unpooled.secure.svd import blinding, local, ring, sharing
from unpooled.secure.svd.precision import ROW_BITS
from unpooled.secure.svd.seat import A, B, D, Seat, revealed
from unpooled.secure.svd.spectrum import Decomposition, Rank, judge
from unpooled.secure.svd.survey import Layout, Scale, survey

Vet = Callable[[int], Awaitable[None]]
"""Every party awaits this with the rank that D chose, before any value or vector opens. It may refuse."""


@dataclass(frozen=True)
class Top:
    """What D tells the readers."""

    values: Floats
    tied: bool
    stacked: bool
    """What opens is M'U, and not U."""


async def by_rows(
    round: Round, rows: Floats, rank: Rank, local_rank: int | None = None, vet: Vet | None = None
) -> Decomposition:
    """The top right singular vectors (p, k) of the stack of all sites' centred `rows` (n_i, p).

    With `local_rank`, each site brings only that many components of its own.
    """
    if local_rank is not None:
        rows = local.compress(rows, local_rank)
    await survey(round, local.sum_of_squares(rows), length=rows.shape[1], height=len(rows))
    scale = await _hear_scale(round)
    if scale and round.is_site:
        if scale.stacked:
            await sharing.spread_rows(round, (rows if local_rank else local.compress(rows)) / scale.divisor)
        else:
            await sharing.share_block(round, rows.T / scale.divisor)
    return await _decompose(round, scale, rank, vet)


async def by_columns(round: Round, columns: Floats, rank: Rank) -> Decomposition:
    """The top left singular vectors (n, k) of all sites' `columns` (n, p_i), side by side."""
    await survey(round, local.sum_of_squares(columns), length=len(columns), height=None)
    scale = await _hear_scale(round)
    if scale and round.is_site:
        await sharing.share_block(round, columns / scale.divisor)
    return await _decompose(round, scale, rank, vet=None)


async def _hear_scale(round: Round) -> Scale | None:
    told = round.is_site or round.me == round.roles.solver
    return await round.receive("scale", round.roles.solver, Scale) if told else None


async def _decompose(round: Round, scale: Scale | None, rank: Rank, vet: Vet | None) -> Decomposition:
    if scale and round.me == round.roles.solver:
        found = await _sit_as_solver(await Seat.take(round), scale, rank, vet)
    elif round.me in round.roles.seats:
        found = Decomposition(await _sit_as_holder(await Seat.take(round), vet))
    else:
        found = Decomposition(await _hear_rank(round, vet))
    return await _read(round, found) if round.is_reader else found


async def _sit_as_holder(seat: Seat, vet: Vet | None) -> int:
    """Seats A and B. Returns the rank."""
    layout = await _hear_layout(seat.round)
    stack = await sharing.stack_rows(seat, layout) if layout.heights else None
    gram = sharing.add_blocks(seat, layout.side) if stack is None else sharing.gram_of_stack(seat, stack)
    rotation = await blinding.blind(seat, await gram, layout.side)
    rank = await _hear_rank(seat.round, vet)
    left = await blinding.unblind(seat, rotation, rank)
    await _open_vectors(seat, left if stack is None else await sharing.project_stack(seat, stack, left))
    return rank


async def _sit_as_solver(seat: Seat, scale: Scale, rank: Rank, vet: Vet | None) -> Decomposition:
    """Seat D."""
    round, layout = seat.round, await _hear_layout(seat.round)
    stack = await sharing.stack_rows(seat, layout) if layout.heights else None
    if stack is not None:
        await sharing.deal_gram_part(seat, stack)
    eigenvalues, vectors = await blinding.solve(seat, layout.side)

    judged = judge(eigenvalues, scale.divisor, rank)
    await round.send("spectrum", judged.spectrum, [round.me])  # so that a replay goes on with the same bits
    await round.send("verdict", judged.rank, round.roles.parties)
    spectrum = await round.receive_array("spectrum", round.me, (layout.side,), np.float64)
    kept = await _hear_rank(round, vet)

    await round.send("values", Top(spectrum[:kept], bool(judged.tied), scale.stacked), round.readers)
    await blinding.deal_eigenvectors(seat, vectors(kept))
    if stack is None:
        await _open_vectors(seat, np.zeros((layout.side, kept), np.uint64))
    else:
        await _open_vectors(seat, await sharing.project_masks(seat, stack, kept))
    return Decomposition(kept, spectrum=spectrum)


async def _hear_layout(round: Round) -> Layout:
    return await round.receive("layout", round.roles.solver, Layout)


async def _hear_rank(round: Round, vet: Vet | None) -> int:
    rank = await round.receive("verdict", round.roles.solver, int)
    if vet:
        await vet(rank)
    return rank


async def _open_vectors(seat: Seat, part: Words) -> None:
    """Open M'U or R'W, without the low bits that the second factor brought."""
    await seat.reveal("parts", part, among=(A, B, D), to=seat.round.readers[0], drop=ROW_BITS)


async def _read(round: Round, found: Decomposition) -> Decomposition:
    """The first reader makes the vectors orthonormal for all, so that all get the same bits."""
    first, solver, shape = round.readers[0], round.roles.solver, (None, found.rank)
    top = await round.receive("values", solver, Top)
    if round.me == first:
        opened = ring.decode(await revealed(round, "parts", among=(A, B, D), shape=shape), ROW_BITS)
        # Rounding in G mixes vectors whose values are close. M'U holds the values, so its SVD parts them again.
        vectors = np.linalg.svd(opened, full_matrices=False).U if top.stacked else local.orthonormal(opened)
        await round.send("vectors", vectors, round.readers)
    return replace(
        found,
        tied=top.tied,
        values=round.checked(top.values, solver, (found.rank,), np.float64),
        vectors=await round.receive_array("vectors", first, shape, np.float64),
    )
