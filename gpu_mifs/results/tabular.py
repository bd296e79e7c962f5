"""What all results share: a table with a title."""

from typing import Any


class Tabular:
    """For a class with the attributes `table` and `title`."""

    def to_pandas(self: Any) -> Any:
        """Returns `table` as a pandas frame."""
        return self.table.to_pandas()

    def __repr__(self: Any) -> str:
        from gpu_mifs.results.display import as_text

        return as_text(self.title, self.table)

    def _repr_html_(self: Any) -> str:
        from gpu_mifs.results.display import as_html

        return as_html(self.title, self.table)
