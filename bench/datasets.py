"""Real text, which is not part of this repository: 20 Newsgroups, and sets of Li et al. (2017)."""

from pathlib import Path

import numpy as np
from scipy import io, sparse

from bench.harness import Unavailable

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def path_of(name: str, folder: Path = FOLDER) -> Path:
    path = folder / f"{name}.mat"
    if not path.exists():
        raise Unavailable(f"{path.name} is not in {'../shared/data' if folder == FOLDER else folder}")
    return path


def word_presence(name: str, folder: Path = FOLDER) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Which words each document holds, and its class counted from 0."""
    content = io.loadmat(path_of(name, folder), spmatrix=True)
    classes = np.unique(content["Y"].ravel(), return_inverse=True)[1]
    return sparse.csr_matrix(content["X"] != 0, dtype=np.float64), classes


def newsgroups() -> tuple[sparse.csr_matrix, np.ndarray]:
    """Word presence in the training documents of 20 Newsgroups."""
    if not (path := FOLDER / "panel" / "newsgroups.npz").exists():
        raise Unavailable(f"{path.name} is not in ../shared/data/panel")
    stored, rows = np.load(path), 11_293
    matrix = sparse.csr_matrix(
        (np.ones(len(stored["indices"])), stored["indices"].astype("i4"), stored["indptr"])
    )
    return matrix[:rows], stored["y"][:rows]
