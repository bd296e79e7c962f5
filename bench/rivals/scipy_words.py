"""Hand-written SciPy on the presence of words."""

import numpy as np
from scipy import sparse

from bench.rivals import greedy, logs


def scores(X: sparse.csr_matrix, y: np.ndarray, alpha: float = 1, side: str = "class") -> np.ndarray:
    tables = _class_tables(_presence(X), y, y.max() + 1)
    if alpha == 1:
        return logs.shannon(tables)
    return logs.arimoto(tables.swapaxes(0, 1) if side == "class" else tables, alpha)


def select(X: sparse.csr_matrix, y: np.ndarray, k: int, method: str) -> list[int]:
    """Each step reads only the rows that hold the last pick, and gets the rest by subtraction."""
    presence, classes = _presence(X), y.max() + 1
    by_word = presence.tocsc()
    by_class = _class_tables(presence, y, classes)
    overall = by_class.sum(axis=1)

    def against(pick: int) -> np.ndarray:
        rows = by_word.indices[by_word.indptr[pick] : by_word.indptr[pick + 1]]
        if method == "mrmr":
            both = np.bincount(presence[rows].indices, minlength=X.shape[1])
            with_pick = np.stack([len(rows) - both, both])
            return logs.shannon(np.stack([overall - with_pick, with_pick]))
        with_pick = _class_tables(presence[rows], y[rows], classes)
        return logs.shannon(np.concatenate([by_class - with_pick, with_pick]))

    return greedy.select(logs.shannon(by_class), against, k, method)


def _presence(X: sparse.csr_matrix) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(X.nnz, np.int32), X.indices, X.indptr), X.shape)


def _class_tables(presence: sparse.csr_matrix, y: np.ndarray, classes: int) -> np.ndarray:
    one_hot = sparse.csr_matrix((np.ones(len(y), np.int32), (y, np.arange(len(y)))), (classes, len(y)))
    present = (one_hot @ presence).toarray()
    return np.stack([np.bincount(y, minlength=classes)[:, None] - present, present])
