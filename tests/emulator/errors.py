"""What the emulator raises."""


class CompileError(Exception):
    """The source does not compile. The message is the compiler's."""


class KernelError(AssertionError):
    """The work would fail, or be undefined, on a GPU."""
