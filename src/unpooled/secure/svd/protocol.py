"""The operation from start to end, as every party runs it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import numpy as np

from unpooled.arrays import Floats, Words
from unpooled.secure.round import Round
from unpooled.secure.svd import blinding, local, ring, sharing
from unpooled.secure.svd.precision import ROTATION_BITS, ROW_BITS
from unpooled.secure.svd.seat import A, B, D, Seat, revealed
from unpooled.secure.svd.spectrum import Decomposition, Rank
from unpooled.secure.svd.survey import Layout, Scale, survey

Vet = Callable[[int], Awaitable[None]]
"""Every party awaits this with the rank that D chose, before any value or vector opens. It may refuse."""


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
        found = await _sit_as_holder(await Seat.take(round), vet)
    else:
        found = await _hear_verdict(round, vet)
    return await _read(round, found) if round.is_reader else found


async def _sit_as_holder(seat: Seat, vet: Vet | None) -> Decomposition:
    """Seats A and B."""
    layout = await _hear_layout(seat.round)
    stack = await sharing.stack_rows(seat, layout) if layout.heights else None
    gram = sharing.add_blocks(seat, layout.side) if stack is None else sharing.gram_of_stack(seat, stack)
    rotation = await blinding.blind(seat, await gram, layout.side)
    found = await _hear_verdict(seat.round, vet)
    left = await blinding.unblind(seat, rotation, found.rank)
    part = left if stack is None else await sharing.project_stack(seat, stack, left)
    await _open_vectors(seat, part, layout)
    return found


async def _sit_as_solver(seat: Seat, scale: Scale, rank: Rank, vet: Vet | None) -> Decomposition:
    """Seat D."""
    layout = await _hear_layout(seat.round)
    stack = await sharing.stack_rows(seat, layout) if layout.heights else None
    if stack is not None:
        await sharing.deal_gram_part(seat, stack)
    spectrum, top = await blinding.solve(seat, layout.side, scale.divisor, rank)
    found = await _hear_verdict(seat.round, vet)
    await seat.round.send("values", spectrum[: found.rank], seat.round.readers)
    await blinding.deal_eigenvectors(seat, top(found.rank))
    await seat.round.send("stacked", scale.stacked, seat.round.readers[:1])
    if stack is None:
        part = np.zeros((layout.side, found.rank), np.uint64)
    else:
        part = await sharing.project_masks(seat, stack, found.rank)
    await _open_vectors(seat, part, layout)
    return replace(found, spectrum=spectrum)


async def _hear_layout(round: Round) -> Layout:
    return await round.receive("layout", round.roles.solver, Layout)


async def _hear_verdict(round: Round, vet: Vet | None) -> Decomposition:
    verdict = await round.receive("verdict", round.roles.solver, blinding.Verdict)
    if vet:
        await vet(verdict.rank)
    return Decomposition(verdict.rank, verdict.tied)


async def _open_vectors(seat: Seat, part: Words, layout: Layout) -> None:
    """Open M'U or R'W. The second is cut to R's own precision, because D may read it and knows W."""
    drop = ROTATION_BITS if layout.heights else ROW_BITS
    await seat.reveal("parts", part, among=(A, B, D), to=seat.round.readers[0], drop=drop)


async def _read(round: Round, found: Decomposition) -> Decomposition:
    """The first reader makes the vectors orthonormal for all, so that all get the same bits."""
    first, shape = round.readers[0], (None, found.rank)
    if round.me == first:
        opened = ring.decode(await revealed(round, "parts", among=(A, B, D), shape=shape), 0)
        # Rounding in G mixes vectors whose values are close. M'U holds the values, so its SVD parts them again.
        stacked = await round.receive("stacked", round.roles.solver, bool)
        vectors = np.linalg.svd(opened, full_matrices=False).U if stacked else local.orthonormal(opened)
        await round.send("vectors", vectors, round.readers)
    return replace(
        found,
        values=await round.receive_array("values", round.roles.solver, (found.rank,), np.float64),
        vectors=await round.receive_array("vectors", first, shape, np.float64),
    )
