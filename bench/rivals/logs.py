"""Information from tables of counts, shaped (x, y, features). CuPy arrays stay on their device."""

from typing import Any

import numpy as np


def shannon(tables: Any) -> Any:
    rows = tables.sum(axis=(0, 1))
    margins = _n_log_n(tables.sum(axis=0)).sum(axis=0) + _n_log_n(tables.sum(axis=1)).sum(axis=0)
    return (_n_log_n(tables).sum(axis=(0, 1)) - margins + _n_log_n(rows)) / rows


def arimoto(tables: Any, alpha: float) -> Any:
    """I_alpha(x; y) by the textbook formula, which is inexact on rare words."""
    gain = np.linalg.norm(tables, alpha, axis=0).sum(axis=0) / np.linalg.norm(tables.sum(axis=1), alpha, 0)
    return np.log2(gain) / (1 - 1 / alpha)


def of_column(codes: np.ndarray, y: np.ndarray) -> float:
    """Shannon information between two columns of codes."""
    classes = y.max() + 1
    table = np.bincount(codes.astype(np.intp) * classes + y, minlength=(int(codes.max()) + 1) * classes)
    return shannon(table.reshape(-1, classes))


def _n_log_n(counts: Any) -> Any:
    return counts * np.log2(np.maximum(counts, 1))
