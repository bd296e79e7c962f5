"""The result of scoring every feature."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.counting.steps import lowest_tie
from gpu_mifs.errors import OptionError, counted, warn
from gpu_mifs.options import discovery_rate, feature_count, real_number, sees_classes
from gpu_mifs.packing.group import Fit
from gpu_mifs.results.selection import Selection
from gpu_mifs.results.tabular import Tabular
from gpu_mifs.stats.findings import Findings
from gpu_mifs.stats.ranking import rank, tie_priority

if TYPE_CHECKING:
    import pyarrow as pa


class Scores(Tabular):
    """Every feature's score.

    Attributes:
        values: the scores in column order, as float64. NaN for a feature that is `given` or has no row.
        options: the options in effect.
        backend: the name of the back end that computed them.
        rows_left_out: rows without a target, or incomplete ones under `missing="complete"`.
        family_threshold: after a permutation test, the score above which `p_family` is at most 0.05.
        collisions: from `score_tables`, a table of every name that stood in several tables; otherwise None.
    """

    def __init__(
        self,
        fit: Fit,
        found: Findings,
        options: dict[str, Any],
        backend: str,
        family_threshold: float | None = None,
        given: Sequence[int] = (),
    ) -> None:
        self._fit, self._found, self._given = fit, found, given
        self.values: Array = found.score
        self.options, self.backend, self.rows_left_out = options, backend, fit.rows_left_out
        self.collisions: pa.Table | None = None
        self.family_threshold = family_threshold

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def names(self) -> list[str]:
        """In column order."""
        return list(self._fit.schema.names)

    @cached_property
    def ranking(self) -> Array:
        """The features' indices, best first. Those that are `given` have no rank."""
        priority = tie_priority(self._found.mi, self.options["ties"])
        ranking = rank(self.values, self.options["alpha"] == 1, priority)
        if self._given:
            ranking = ranking[~np.isin(ranking, self._given)]
        if not self._opposed.any():
            return ranking
        return ranking[np.argsort((self._opposed + 2 * np.isnan(self.values))[ranking], kind="stable")]

    @cached_property
    def _opposed(self) -> Array:
        """Which features are words that do not point in the `direction` of `score_classes`."""
        direction, words = self.options.get("direction"), self._found.words
        if direction in (None, "both") or words is None:
            return np.zeros(len(self), bool)
        lead = (words.rate - words.rate_elsewhere) * (1 if direction == "for" else -1)
        return (words.present >= 0) & (lead <= 0)

    @cached_property
    def table(self) -> "pa.Table":
        """An Arrow table with a row for each feature, best first."""
        from gpu_mifs.results.table import feature_table

        return feature_table(self._fit, self._found, self.ranking, {}, self.options)

    def keep(
        self, k: int | str | None = None, *, threshold: float | None = None, fdr: float | None = None
    ) -> Selection:
        """The best features, in rank order. With no argument, those that score above 0.

        Args:
            k: keep this many, even ones that score 0, or "all". A NaN score is never kept.
            threshold: keep scores of at least this.
            fdr: keep those whose q-value is at most this; the scores must come from a permutation test.

        Several arguments keep what passes all of them. From `score_classes`, only `k` by itself reaches
        the words of the other direction.
        """
        rule = keep_rule(k, threshold, fdr)
        passes = ~np.isnan(self.values) if rule else self.values > 0
        if rule.keys() != {"k"}:
            passes &= ~self._opposed
        if threshold is not None:
            lowest = rule["threshold"]
            # A score that equals the threshold but for rounding passes; 0 never passes a positive one.
            if 0 < lowest < np.inf:
                lowest = max(lowest_tie(lowest, 1.0 if self.options["alpha"] == 1 else lowest), lowest / 2)
            passes &= self.values >= lowest
        if fdr is not None:
            if self._found.p_values is None:
                is_possible = "weights" not in self.options and not sees_classes(
                    self.options["bins"], self.options["column_bins"]
                )
                mend = (
                    "score with permutations=200 or more"
                    if is_possible
                    else "weights and bins='mdl' allow none"
                )
                raise OptionError(f"keep(fdr=...) needs a permutation test; {mend}")
            passes &= self._found.p_values.q_value <= fdr
        indices = self.ranking[passes[self.ranking]][: None if k == "all" else rule.get("k")]
        if not len(indices) and k != 0 and not (self._found.levels > 1).any():
            warn("nothing was kept, because every feature is constant once it is binned")
        return Selection.of(
            self._fit, self._found, indices, {}, self.options | rule, self.backend, self.family_threshold
        )

    def plot(self, *, k: int | str = 20, other_side: "Scores | None" = None, ax: Any = None) -> Any:
        """Draws the `k` best scores, and returns the Matplotlib axes.

        Given the same words' scores on the `other_side`, it draws both sides against each word's rate.
        """
        from gpu_mifs.results import plots

        return (
            plots.plot_scores(self, k, ax) if other_side is None else plots.plot_sides(self, other_side, ax)
        )

    @property
    def title(self) -> str:
        """One line that says what was scored."""
        from gpu_mifs.results.display import conditions, measure_name

        features, classes = (
            counted(len(self) - len(self._given), "feature"),
            counted(len(self._fit.labels), "class"),
        )
        left_out = f", {self.rows_left_out:,} rows left out" if self.rows_left_out else ""
        measure = measure_name(self.options) + conditions(self.options)
        return f"{features} by {measure} ({classes}, {self.backend}{left_out})"


def keep_rule(k: Any, threshold: Any, fdr: Any) -> dict[str, Any]:
    """The arguments of `keep` that are given, checked."""
    rule: dict[str, Any] = {}
    if k is not None:
        rule["k"] = feature_count(k, "all")
    if threshold is not None:
        rule["threshold"] = real_number("threshold", threshold)
    if fdr is not None:
        rule["fdr"] = discovery_rate(fdr)
    return rule
