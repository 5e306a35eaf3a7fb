"""Who the rows of a clinical table are: each patient counts once, and keeps one name across files."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unpooled.errors import Refusal
from unpooled.readers.tables import Table

PATIENT_COLUMNS = (
    "USUBJID", "patient_id", "subject_id", "SUBJID", "participant_id", "person_id", "pat_id", "patient",
    "subject", "participant", "case_id", "bcr_patient_barcode", "record_id", "MRN", "donor_id", "donor", "id",
)  # fmt: skip
"""Names that identify a patient in CDISC, cBioPortal, OMOP, the GDC, REDCap and R, the surest first."""


def patient_column(table: Table, declared: str | None) -> str | None:
    if table.mapping.identifier is not None:
        return table.mapping.identifier or None
    return declared or next(filter(table.has, PATIENT_COLUMNS), None)


def identify_patients(table: Table, column: str | None, *, row_prefix: str = "") -> pd.Index:
    """Each row's patient, or `row N` where the file names none. Refuses a patient with several rows."""
    _refuse_several_endpoints(table)
    given = pa.nulls(len(table.frame), pa.string()) if column is None else table.texts(column)
    if given.null_count:
        numbers = pa.array(np.asarray(table.frame.index)).cast(pa.string())
        given = pc.coalesce(given, pc.binary_join_element_wise(f"{row_prefix}row ", numbers, ""))
    patients = pd.Index(np.asarray(given, dtype=object), dtype=object)
    if column and not patients.is_unique:
        ids = pd.Series(patients, table.frame.index)
        repeated = patients.duplicated(keep=False)
        first = ids[repeated].iloc[0]
        raise Refusal(
            f"{ids[repeated].nunique():,} patients have several rows, by column {table.find(column)!r}: "
            f"{first!r} is in rows {', '.join(map(str, ids.index[ids == first][:3]))}.",
            "Choose one row each in the mapping file, under [rows]. If that column does not identify a patient, "
            'name the one that does (identifier = "..."), or none (identifier = "").',
            file=table.file,
        )
    return patients


def _refuse_several_endpoints(table: Table) -> None:
    if table.has("PARAMCD") and len(endpoints := table.labels("PARAMCD").cat.categories) > 1:
        raise Refusal(
            f"Each patient is repeated, with a row per PARAMCD: {', '.join(map(repr, endpoints[:10]))}.",
            f'Choose one in the mapping file: [rows] PARAMCD = "{endpoints[0]}".',
            file=table.file,
        )


def join_patients(tables: Sequence[pd.DataFrame], files: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Several files' patients as one table, and notes. Files may each count from 1; no patient is in two."""
    if len(tables) == 1:
        return tables[0], []
    joined = pd.concat(tables)
    shared = joined.index.duplicated(keep=False)
    if not shared.any():
        return joined, []
    places = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    twice = joined[shared]
    copies = twice.set_index("time", append=True).index.duplicated(keep=False)
    if copies.mean() > 0.5 or not twice.index.str.fullmatch(r"\d{1,6}").all():
        first = twice.index[copies.argmax()]
        raise Refusal(
            f"{twice.index.nunique():,} patients are in several files, such as {first!r}.",
            'Give each patient once. If the files only reuse identifiers, map identifier = "".',
            file=" and ".join(files[place] for place in places[joined.index == first][:2]),
        )
    joined.index = pd.Index([f"file {n}, {name}" for n, name in zip(places + 1, joined.index, strict=True)])
    return joined, [
        "The files number their patients alike but give other times, so these count as other people."
    ]
