"""The device array, and the adapters that turn a NumPy function into one on device arrays."""

import operator
from types import SimpleNamespace

import numpy as np

from . import cuda, memory
from .errors import KernelError
from .state import device

SCALARS = (bool, int, float, complex, np.number, np.bool_)
DLPACK_CUDA = 2


def store(values, order="C"):
    """A new device array holding `values`. CuPy's results are row-major, whatever its operands were."""
    values = np.asarray(values)
    if order in "KA":
        order = "F" if values.flags.f_contiguous and not values.flags.c_contiguous else "C"
    host = memory.allocate(values.shape, values.dtype, order)
    host[...] = values
    return ndarray(host)


def unwrap(array):
    """The NumPy array behind something that has to be a device array."""
    if not isinstance(array, ndarray):
        raise TypeError(f"expected a device array, not {type(array)}")
    return array._host


def operand(value):
    """The same for something that may also be a scalar."""
    return value if isinstance(value, SCALARS) else unwrap(value)


def lift(function, keywords="", arrays=1):
    """`function` for the device: it takes `arrays` device arrays, then only `keywords`, in that order."""
    allowed = keywords.split()

    def lifted(*arguments, **options):
        extra = arguments[arrays:]
        options.update(zip(allowed, extra, strict=False))
        if len(extra) > len(allowed) or not options.keys() <= set(allowed):
            raise TypeError(f"{function.__name__} takes only {allowed} after its arrays")
        return compute(function, [unwrap(array) for array in arguments[:arrays]], options)

    return lifted


def compute(function, operands, options):
    """Call NumPy as a GPU would answer: on the device, scalars included, and with no warnings."""
    out = options.pop("out", None)
    for name, value in options.items():
        if isinstance(value, ndarray | np.ndarray | list):
            options[name] = unwrap(value)
    with np.errstate(all="ignore"):
        if out is not None:
            function(*operands, out=unwrap(out), **options)
            return out
        result = function(*operands, **options)
    return tuple(map(store, result)) if isinstance(result, tuple) else store(result)


class ufunc:
    """An elementwise function. It has no `where=` and no `reduceat`, and `at` only for `at_dtypes`."""

    def __init__(self, function, at_dtypes=""):
        self._function = function
        self._at_dtypes = at_dtypes.split()

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        if len(operands) == self._function.nin + 1:
            *operands, out = operands
        options = {"out": out, "dtype": dtype, "casting": casting}
        return compute(self._function, [operand(value) for value in operands], options)

    def at(self, array, indices, values):
        host = unwrap(array)
        if not self._at_dtypes:
            raise NotImplementedError(f"`cupy_{self._function.__name__}.at` is not supported yet")
        if host.dtype.name not in self._at_dtypes:
            raise TypeError(f"cupy.{self._function.__name__}.at only supports {', '.join(self._at_dtypes)}")
        with np.errstate(all="ignore"):
            self._function.at(host, _host_key(indices), np.asarray(operand(values)).astype(host.dtype))


def _host_key(key):
    """CuPy takes lists and host arrays as indices. The ellipsis makes one element a view, as it is there."""
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(part._host if isinstance(part, ndarray) else part for part in parts)
    return (*parts, ...) if all(isinstance(part, int | np.integer) for part in parts) else parts


def _check_sort_kind(kind):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")


class ndarray:
    """Like CuPy's, it has no `__index__`: a 0-d array is no size, slice bound or list index."""

    # CuPy hands some NumPy functions on to its own. Refusing them all shows each `np` that should be `xp`.
    __array_ufunc__ = None
    __hash__ = None
    __slots__ = ("__weakref__", "_host")

    def __init__(self, host):
        self._host = host

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __repr__(self):
        return f"device {self._host!r}"

    # ---- Where it lives

    @property
    def data(self):
        return SimpleNamespace(ptr=memory.address(self._host) if self.size else 0)

    @property
    def device(self):
        return cuda.Device()

    @property
    def __cuda_array_interface__(self):
        return {**self._host.__array_interface__, "data": (self.data.ptr, False), "stream": 1}

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, **options):
        return self  # in place of a capsule: only this package's `from_dlpack` reads it

    # ---- To and from the host

    def get(self, stream=None, order="C", out=None, blocking=True):
        device.bytes_to_host += self.nbytes
        if out is None:
            return self._host.copy(order)
        self._check_matches(out)
        out[...] = self._host
        return out

    def set(self, arr, stream=None):
        self._check_matches(arr)
        if not (self.flags.c_contiguous or self.flags.f_contiguous):
            raise RuntimeError("Cannot set to non-contiguous array")
        device.bytes_to_device += self.nbytes
        self._host[...] = arr

    def _check_matches(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"expected a NumPy array of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {host.shape} on the host, {self.shape} on the device")

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    # ---- Indexing. An index out of range raises, where CuPy would wrap it around in silence.

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        return self._view_or_copy(self._host[_host_key(key)])

    def __setitem__(self, key, value):
        key = _host_key(key)
        index_arrays = [np.asarray(part) for part in key if isinstance(part, np.ndarray | list)]
        if index_arrays and isinstance(value, np.ndarray | list):
            value = store(value)  # CuPy uploads values here, but not for a slice
        values = operand(value)
        if isinstance(value, ndarray) and not index_arrays:
            _check_no_overlap(self._host[key], values)
        with np.errstate(all="ignore"):
            if isinstance(value, ndarray):
                values = values.astype(self.dtype)
            self._host[key] = values
        if np.ndim(values) and any(index.dtype != bool for index in index_arrays):
            _check_no_lost_write(self._host[key], values)

    def take(self, indices, axis=None):
        return store(self._host.take(indices._host if isinstance(indices, ndarray) else indices, axis))

    def fill(self, value):
        self._host.fill(operand(value))

    # ---- Views and copies

    def _view_or_copy(self, result):
        is_view = isinstance(result, np.ndarray) and np.may_share_memory(result, self._host)
        return ndarray(result) if is_view else store(result)

    def view(self, dtype=None):
        return ndarray(self._host.view(self.dtype if dtype is None else dtype))

    def reshape(self, *shape, order="C"):
        result = self._host.reshape(*shape, order=order)
        return ndarray(result) if np.may_share_memory(result, self._host) else store(result, order)

    def ravel(self, order="C"):
        return self._view_or_copy(self._host.ravel(order))

    def transpose(self, *axes):
        return ndarray(self._host.transpose(*axes))

    def swapaxes(self, axis1, axis2):
        return ndarray(self._host.swapaxes(axis1, axis2))

    def squeeze(self, axis=None):
        return ndarray(self._host.squeeze(axis))

    T = property(transpose)

    def copy(self, order="C"):
        return store(self._host, order)

    def astype(self, dtype, order="K", *, copy=True):
        with np.errstate(all="ignore"):
            result = self._host.astype(dtype, order, copy=copy)
        return self if result is self._host else store(result, "K")

    # ---- Sorting, which is always stable

    def sort(self, axis=-1, kind=None):
        _check_sort_kind(kind)
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        self._host.sort(axis, kind="stable")

    def argsort(self, axis=-1, kind=None):
        _check_sort_kind(kind)
        return store(self._host.argsort(axis, kind="stable"))

    def repeat(self, repeats, axis=None):
        counts = repeats if isinstance(repeats, list | tuple) else operand(repeats)
        return store(self._host.repeat(counts, axis))

    # ---- Reductions, which take no `initial=` or `where=`, and the like

    sum = lift(np.sum, "axis dtype out keepdims")
    prod = lift(np.prod, "axis dtype out keepdims")
    mean = lift(np.mean, "axis dtype out keepdims")
    max = lift(np.max, "axis out keepdims")
    min = lift(np.min, "axis out keepdims")
    any = lift(np.any, "axis out keepdims")
    all = lift(np.all, "axis out keepdims")
    argmax = lift(np.argmax, "axis keepdims")
    argmin = lift(np.argmin, "axis keepdims")
    cumsum = lift(np.cumsum, "axis dtype out")
    clip = lift(np.ndarray.clip, "min max out")
    flatten = lift(np.ndarray.flatten, "order")
    nonzero = lift(np.nonzero)


def _check_no_overlap(target, source):
    """CuPy copies between like contiguous arrays with memcpy, which overlap makes undefined."""
    is_alike = (target.dtype, target.shape, target.strides) == (source.dtype, source.shape, source.strides)
    is_shifted = np.may_share_memory(target, source) and memory.address(target) != memory.address(source)
    if is_alike and is_shifted and target.flags.c_contiguous:
        raise KernelError("an assignment between overlapping slices is undefined on a GPU")


def _check_no_lost_write(written, values):
    if not np.all((written == values) | (values != values)):
        raise KernelError("an index is assigned two different values: on a GPU either may win")


BINARY_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
PLAIN_OPERATORS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
    "divmod": np.divmod,
    "matmul": np.matmul,
}


def _add_operator(name, function, with_variants):
    apply = ufunc(function)
    setattr(ndarray, f"__{name}__", lambda *operands: apply(*operands))
    if with_variants:
        setattr(ndarray, f"__r{name}__", lambda self, other: apply(other, self))
        setattr(ndarray, f"__i{name}__", lambda self, other: apply(self, other, out=self))


for _name, _function in (BINARY_OPERATORS | PLAIN_OPERATORS).items():
    _add_operator(_name, _function, with_variants=_name in BINARY_OPERATORS)
for _name in ("shape", "dtype", "size", "ndim", "nbytes", "itemsize", "flags", "strides"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_host.{_name}")))
