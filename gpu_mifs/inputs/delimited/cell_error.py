"""A refusal that points at one cell, so that the reader can say which file holds it."""

from gpu_mifs.errors import InputError


class CellError(InputError):
    def __init__(self, column: str, cell: str, problem: str) -> None:
        super().__init__(f"column {column!r} holds {cell[:60]!r}, {problem}")
        self.column = column
        self.cell = cell
