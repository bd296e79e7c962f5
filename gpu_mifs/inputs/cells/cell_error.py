"""A refusal that points at one cell, so that the reader can say which file holds it."""

from collections.abc import Iterable

import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import text_to_arrow
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.dataset import Dataset


class CellError(InputError):
    def __init__(self, column: str, cell: str, problem: str) -> None:
        super().__init__(f"column {column!r} holds {cell[:60]!r}, {problem}")
        self.column = column
        self.cell = cell

    def in_first_of(self, parts: Iterable[Dataset]) -> InputError:
        """Returns the refusal with the name of the first part whose raw cells hold this one."""
        for part in parts:
            cells = pc.utf8_trim_whitespace(part.features[self.column].cast("string"))
            if pc.any(pc.is_in(cells, text_to_arrow([self.cell]))).as_py():
                break
        return InputError(f"{part.origin}: {self}")
