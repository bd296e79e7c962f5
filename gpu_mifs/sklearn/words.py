"""`WordSelector`, which takes the place of a vectorizer and a selector."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpu_mifs import api
from gpu_mifs._helpers.arrays import Array
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.containers import as_column, read_container
from gpu_mifs.options import Options

_COLUMN = "text"


class WordSelector(TransformerMixin, BaseEstimator):
    """Picks the `k` words that tell most about the classes. The other parameters are options of `gm.select`.

    It takes raw documents, or lists of tokens. A frame's columns are each documents, and with several a word
    is named `column:word`. `transform` returns a CSR matrix that is 1 where a document holds a word, with the
    words in the order in which they were picked.

    Attributes:
        selection_: the `Selection`, with the table that explains the picks.
    """

    def __init__(
        self,
        k: int | str = 1000,
        *,
        method: str | None = Options.method,
        measure: str | None = Options.measure,
        fdr: float = Options.fdr,
        alpha: float = Options.alpha,
        side: str = Options.side,
        include: Sequence[str | int] = Options.include,
        exclude: Sequence[str | int] = Options.exclude,
        resamples: int = Options.resamples,
        seed: int = Options.seed,
        min_df: float = Options.min_df,
        max_df: float | None = Options.max_df,
        ngrams: int = Options.ngrams,
        char_ngrams: Sequence[int] | None = Options.char_ngrams,
        token_pattern: str | None = Options.token_pattern,
        stop_words: str | Sequence[str] | None = Options.stop_words,
        label_separator: str | None = Options.label_separator,
        backend: str = Options.backend,
        threads: int | None = Options.threads,
        progress: bool | None = Options.progress,
        memory_limit: int | str | None = Options.memory_limit,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if y is None or isinstance(y, str | int):
            raise InputError("y must hold each document's class, or its labels")
        columns = _columns_of(X)
        self.selection_ = api.select(
            columns, y, text=list(columns), sample_weight=sample_weight, **self.get_params(deep=False)
        )
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "selection_")
        return self.selection_.transform(_columns_of(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self, "selection_")
        return np.array(self.selection_.names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.target_tags.required = True
        tags.input_tags.two_d_array = False
        return tags


def _columns_of(X: Any) -> dict[str, Any]:
    """Returns the documents by column. A single column has one name, whatever it came with."""
    if len(getattr(X, "shape", ())) < 2:
        return {_COLUMN: as_column(list(X) if isinstance(X, Iterator) else X, "the documents")}
    table = read_container(X, as_table=True).features
    if not hasattr(table, "column_names"):
        raise InputError("X holds numbers, not documents; use MISelector")
    return dict(zip(table.column_names if table.num_columns > 1 else [_COLUMN], table.columns, strict=True))
