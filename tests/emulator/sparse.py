"""Stands in for the three matrix classes of `cupyx.scipy.sparse`. SciPy does the work."""

import scipy.sparse

from .arrays import ndarray, store, unwrap
from .state import device


def issparse(x):
    return isinstance(x, spmatrix)


class spmatrix:
    format: str
    ndim = 2
    _array_names: tuple[str, ...]

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        """From a SciPy matrix, another of these, or device arrays arranged as SciPy takes them."""
        if issparse(arg1):
            source = arg1._as_scipy()
        elif scipy.sparse.issparse(arg1):
            source = arg1
        else:
            source = _unwrap_all(arg1)
        self._adopt(self._scipy_class(source, shape=shape, dtype=dtype))
        if scipy.sparse.issparse(arg1):
            device.bytes_to_device += self._nbytes()

    def _adopt(self, matrix):
        if matrix.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self.shape = matrix.shape
        for name in self._array_names:
            setattr(self, name, store(getattr(matrix, name)))

    @property
    def _scipy_class(self):
        return getattr(scipy.sparse, f"{self.format}_matrix")

    def _as_scipy(self):
        return self._scipy_class(_unwrap_all(self._arrays()), shape=self.shape, copy=True)

    def _nbytes(self):
        return sum(getattr(self, name).nbytes for name in self._array_names)

    @property
    def dtype(self):
        return self.data.dtype

    @property
    def nnz(self):
        return self.data.size

    @property
    def T(self):
        return _from_scipy(self._as_scipy().T)

    def get(self, stream=None):
        device.bytes_to_host += self._nbytes()
        return self._as_scipy()

    def copy(self):
        return _from_scipy(self._as_scipy())

    def astype(self, dtype):
        return _from_scipy(self._as_scipy().astype(dtype))

    def toarray(self):
        return store(self._as_scipy().toarray())

    def _convert(self, format, copy):
        return self if format == self.format and not copy else _from_scipy(self._as_scipy().asformat(format))

    def tocsr(self, copy=False):
        return self._convert("csr", copy)

    def tocsc(self, copy=False):
        return self._convert("csc", copy)

    def tocoo(self, copy=False):
        return self._convert("coo", copy)

    def sum_duplicates(self):
        matrix = self._as_scipy()
        matrix.sum_duplicates()
        self._adopt(matrix)

    def eliminate_zeros(self):
        matrix = self._as_scipy()
        matrix.eliminate_zeros()
        self._adopt(matrix)


class _compressed_matrix(spmatrix):
    _array_names = ("data", "indices", "indptr")

    def _arrays(self):
        return self.data, self.indices, self.indptr

    @property
    def has_canonical_format(self):
        return bool(self._as_scipy().has_canonical_format)

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        result = self._as_scipy()[
            tuple(unwrap(part) if isinstance(part, ndarray) else part for part in parts)
        ]
        return _from_scipy(result) if scipy.sparse.issparse(result) else store(result)


class csr_matrix(_compressed_matrix):
    format = "csr"


class csc_matrix(_compressed_matrix):
    format = "csc"


class coo_matrix(spmatrix):
    format = "coo"
    _array_names = ("data", "row", "col")

    def _arrays(self):
        return self.data, (self.row, self.col)


def _from_scipy(matrix):
    """Wrap a result that, on a GPU, would never have left the device."""
    result = object.__new__({"csr": csr_matrix, "csc": csc_matrix, "coo": coo_matrix}[matrix.format])
    result._adopt(matrix)
    return result


def _unwrap_all(arrays):
    return tuple(map(_unwrap_all, arrays)) if isinstance(arrays, tuple) else unwrap(arrays)
