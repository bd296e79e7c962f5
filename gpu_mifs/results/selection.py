"""Some features, chosen, and what a user can do with them."""

import os
from typing import Any

from gpu_mifs.results.record import SelectionRecord
from gpu_mifs.results.tabular import Tabular


class Selection(SelectionRecord, Tabular):
    """Features from `Scores.keep`, `gm.select` or `gm.load`.

    Attributes:
        indices: the features' indices, best or first picked first.
        options: the options in effect.
        backend: the name of the back end that computed the scores.
        rows_left_out: rows that the scores do not rest on.
        input_kind: how features are found in new data: "matrix", "table", "ids", "text" or "vectors".
        input_features: the number of features that these were chosen from.
        family_threshold: as in `Scores`, where these were kept from a permutation test in this process.
    """

    def transform(self, X: Any, *, codes: bool = False, **reading: Any) -> Any:
        """The kept features of `X`, in its own kind of container and in the order of `indices`.

        A table's columns are matched by name, and a matrix's by position. Words give a sparse matrix,
        unless other columns were scored beside them.
        With `codes`, the values are replaced by their fitted bins, and a level that the fit never
        met by -1. If `X` is a path, `reading` may hold options for a CSV file.
        """
        from gpu_mifs.results.transform import reading_options, transform

        return transform(self, X, codes, reading_options(self, reading))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that `gm.load` reads. The file appears whole or not at all."""
        from gpu_mifs.results.saved import save

        save(self, path)

    def plot(self, *, steps: bool = False, ax: Any = None) -> Any:
        """Draws the steps of a greedy run, or else the kept scores, and returns the Matplotlib axes.

        After `resamples` it draws how often each feature was picked, unless `steps` is set.
        """
        from gpu_mifs.results import plots

        return (plots.plot_frequencies if self.resampled and not steps else plots.plot_selection)(self, ax)

    @property
    def title(self) -> str:
        """One line that says what was chosen."""
        from gpu_mifs.results.display import conditions, measure_name, stability_in_words

        method = f"{self.options['method']} on " if "method" in self.options else ""
        measure = measure_name(self.options) + conditions(self.options)
        stability = "" if self.stability is None else f"; {stability_in_words(self.stability)}"
        return f"{len(self):,} of {self.input_features:,} features by {method}{measure}{stability}"


def load(path: str | os.PathLike[str]) -> Selection:
    """Opens a selection that `Selection.save` or `gpu-mifs ... -o FILE.json` wrote."""
    from gpu_mifs.results.saved import read

    return Selection(**vars(read(path)))
