"""The emulated device: its limits, what tests may set, and what they may read."""

from dataclasses import dataclass

DEFAULT_SHARED_BYTES = 48 << 10
MAX_SHARED_BYTES = 227 << 10  # what a block may opt in to on an H100


@dataclass
class DeviceState:
    """Change a setting with `monkeypatch.setattr(device, ...)`, and read a counter before and after."""

    # Settings
    memory_limit: int = 2 << 30
    shared_limit: int = MAX_SHARED_BYTES  # lower it to stand for a smaller card
    backwards: bool = False  # run blocks and threads last to first, to show that order does not matter
    # Counters
    bytes_in_use: int = 0
    bytes_to_host: int = 0
    bytes_to_device: int = 0
    launches: int = 0


device = DeviceState()
