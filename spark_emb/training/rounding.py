"""Rows on their way between shards and partitions: a byte a number, and a scale for each row."""

from typing import NamedTuple

import numpy as np

from spark_emb.kernels.layout import padded
from spark_emb.kernels.rounding import add_rounded, round_rows
from spark_emb.training.tables import Table

_SPARE_CODES = 16


def _mask(table: Table) -> np.ndarray:
    return (np.arange(padded(table.dim)) < table.dim - table.exact).astype(np.float32)


class Rounded(NamedTuple):
    codes: np.ndarray
    scales: np.ndarray
    exact: np.ndarray  # the table's last columns

    @staticmethod
    def of(rows: np.ndarray, chosen: np.ndarray, table: Table, finely: bool = False) -> Rounded:
        """In two bytes a number if `finely`, or if the table is dense: all of that table's rounding adds up."""
        columns, kind = table.dim - table.exact, np.int16 if finely or table.dense else np.int8
        codes, scales = np.zeros(len(chosen) * columns + _SPARE_CODES, kind), np.empty(len(chosen), np.float32)
        round_rows(rows, chosen.astype(np.int32, copy=False), _mask(table), columns, codes, scales)
        return Rounded(codes, scales, rows[chosen, columns : table.dim])

    def add_to(self, rows: np.ndarray, chosen: np.ndarray, table: Table, sign: int = 1) -> None:
        columns, scales = table.dim - table.exact, np.float32(sign) * self.scales
        add_rounded(rows, chosen.astype(np.int32, copy=False), _mask(table), columns, self.codes, scales)
        if table.exact:
            rows[chosen, columns : table.dim] += sign * self.exact
