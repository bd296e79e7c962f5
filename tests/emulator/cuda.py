"""Stands in for `cupy.cuda`: one small device, on which all work is done by the time a call returns."""

from types import SimpleNamespace

from .errors import OutOfMemoryError
from .state import DEFAULT_SHARED_BYTES, device

MULTIPROCESSORS = 2


class CUDARuntimeError(RuntimeError):
    pass


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = 0 if device is None else int(device)

    def __int__(self):
        return self.id

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": MULTIPROCESSORS,
            "MaxSharedMemoryPerBlock": DEFAULT_SHARED_BYTES,
            "MaxSharedMemoryPerBlockOptin": device.shared_limit,
            "MaxSharedMemoryPerMultiprocessor": device.shared_limit + 1024,
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": 2048,
            "WarpSize": 32,
        }

    @property
    def mem_info(self):
        """Free and total bytes."""
        return max(device.memory_limit - device.bytes_in_use, 0), device.memory_limit

    def synchronize(self):
        pass


class Event:
    done = True

    def __init__(self, block=False, disable_timing=False):
        pass

    def record(self, stream=None):
        pass

    def synchronize(self):
        pass


class Stream:
    done = True

    def __init__(self, null=False, non_blocking=False):
        pass

    def __enter__(self):
        _entered_streams.append(self)
        return self

    def __exit__(self, *exception):
        _entered_streams.remove(self)

    def record(self, event=None):
        return event or Event()

    def wait_event(self, event):
        if not isinstance(event, Event):
            raise TypeError(f"expected an Event, not {type(event)}")

    def synchronize(self):
        pass


Stream.null = Stream(null=True)
_entered_streams = [Stream.null]


def get_current_stream():
    return _entered_streams[-1]


def alloc_pinned_memory(size):
    """CuPy's pinned pool rounds sizes up, so `np.frombuffer` needs its `count`."""
    return bytearray(max(512, 1 << (int(size) - 1).bit_length()))


def _device_properties(index):
    return {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "multiProcessorCount": MULTIPROCESSORS,
        "totalGlobalMem": device.memory_limit,
        "sharedMemPerBlock": DEFAULT_SHARED_BYTES,
        "sharedMemPerBlockOptin": device.shared_limit,
    }


memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDevice=lambda: 0,
    getDeviceCount=lambda: 1,
    getDeviceProperties=_device_properties,
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 13000,
)
