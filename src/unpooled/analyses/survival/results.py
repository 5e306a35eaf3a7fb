"""The released figures as the result's tables."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from unpooled.analyses.survival.release import Columns, Figures, Release

_CURVE_COLUMNS = ["group", "time", "survival", "lower", "upper", "at_risk"]


def shared_tables(curves: Release, hazard_ratios: list[Figures]) -> Mapping[str, pd.DataFrame]:
    """Those that have rows, and `curve` in any case."""
    groups = curves.groups.items()
    blocks = {
        "curve": [({"group": label}, group.curve) for label, group in groups],
        "cumulative_hazard": [({"group": label}, group.cumulative_hazard) for label, group in groups],
        "at_risk": [({"group": label}, group.at_risk) for label, group in groups],
        "incidence": [
            ({"group": label, "cause": cause}, columns)
            for label, group in groups
            for cause, columns in group.incidence.items()
        ],
    }
    makers: dict[str, Callable[[], pd.DataFrame]] = {"curve": _no_curve}
    makers |= {name: partial(_stack, rows) for name, rows in blocks.items() if rows}
    if hazard_ratios:
        makers["hazard_ratios"] = partial(pd.DataFrame, hazard_ratios)
    return _WhenRead(makers)


def _stack(blocks: list[tuple[dict[str, str], Columns]]) -> pd.DataFrame:
    """One long table from blocks of rows, each with its labels."""
    labels, columns = zip(*blocks, strict=True)
    lengths = [len(block["time"]) for block in columns]
    keys = {key: np.repeat(np.array([each[key] for each in labels], object), lengths) for key in labels[0]}
    values = {name: np.concatenate([block[name] for block in columns]) for name in columns[0]}
    return pd.DataFrame(keys | values, copy=False)


def _no_curve() -> pd.DataFrame:
    return pd.DataFrame(columns=_CURVE_COLUMNS, dtype=float).astype({"group": str})


class _WhenRead(Mapping[str, pd.DataFrame]):
    """Makes a table when it is first read. Most parties of a large rehearsal never read theirs."""

    def __init__(self, makers: dict[str, Callable[[], pd.DataFrame]]) -> None:
        self._makers, self._made = makers, dict[str, pd.DataFrame]()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
