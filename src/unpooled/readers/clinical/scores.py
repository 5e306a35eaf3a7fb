"""A site's scores from another study, as covariates of its patients."""

import pandas as pd

from unpooled.errors import Refusal
from unpooled.files import from_cell
from unpooled.readers.labels import label
from unpooled.readers.mapping import SiteMapping
from unpooled.readers.tables import Table, read_table


def scores_of(table: Table, patient: str | None) -> Table | None:
    """The mapping's `scores`, a row for each row of `table`, empty for a patient who has none."""
    if table.mapping.scores is None:
        return None
    if patient is None:
        cause = "Scores are joined by identifier, and no column is known to hold one."
        raise Refusal(cause, 'Name it in the mapping file: identifier = "...".', file=table.file)
    scores = read_table(table.mapping.scores, SiteMapping(columns=table.mapping.columns, decimal="."))
    scored = pd.Index([from_cell(label(name)) for name in scores.frame.iloc[:, 0]])
    if scored.has_duplicates:
        cause = f"{scored[scored.duplicated()][0]!r} has several rows of scores."
        raise Refusal(cause, "Keep one row for each patient.", file=scores.file)
    patients = table.identifiers(patient)
    rows = scored.get_indexer(patients)
    if (rows < 0).all():
        raise Refusal(
            f"No patient of {table.file} has scores. Its column {table.find(patient)!r} starts with "
            f"{list(patients[:3])}, and the scores with {list(scored[:3])}.",
            'Name the column that holds the same identifiers in the mapping file: identifier = "...".',
            file=scores.file,
        )
    return scores.rows_at(rows)


def holder_of(name: str, table: Table, scores: Table | None) -> Table:
    """Which of the two gives the column `name`."""
    if scores is None or not scores.has(name):
        return table
    if table.has(name):
        cause = f"Both this table and {scores.file} have a column {name!r}."
        raise Refusal(cause, "Rename or remove one.", file=table.file)
    return scores
