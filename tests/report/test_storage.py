"""A table comes back from its CSV file as it was written."""

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from unpooled.analyses.findings import Part
from unpooled.report import storage

LABELS = st.sampled_from(["007", "7", "NA", "True", "=1+1", "'=x", "-"]) | st.text("a=',\"\n é", min_size=1)


@given(
    st.lists(st.tuples(LABELS | st.just(np.nan), st.floats(), st.integers(-(2**62), 2**62), st.booleans()))
)
def test_every_cell_survives(tmp_path_factory, rows):
    table = pd.DataFrame(rows, columns=["=label", "float", "int", "flag"])
    folder = tmp_path_factory.mktemp("part")
    storage.write_part(Part({}, {"t": table}), folder / "part.json")
    back = storage.read_part(folder / "part.json").tables["t"]
    pd.testing.assert_frame_equal(back, table, check_exact=True, check_dtype=table["=label"].notna().any())


@given(st.lists(st.floats() | st.floats(-2, 2) | st.floats(-1e10, 1e10), min_size=1))
@example([1.0, -0.0, 1e-4, 9e-5, 1e9 + 0.5, 1e15 + 0.5])
def test_floats_are_spelt_as_pandas_spells_them(tmp_path_factory, numbers):
    table, file = pd.DataFrame({"a": numbers, "b": 1}), tmp_path_factory.mktemp("table") / "table.csv"
    storage.write_table(table, file)
    assert file.read_text() == table.to_csv(index=False)
