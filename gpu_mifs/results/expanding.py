"""Finds a selection's words, and its entries of vectors, in the columns of new data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import Array, is_sparse
from gpu_mifs._helpers.arrow import is_list, to_arrow
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.traits import TOKENS
from gpu_mifs.options import Options
from gpu_mifs.results.matching import documents_of, places_by_position
from gpu_mifs.results.recoding import dense_codes, sparse_codes
from gpu_mifs.results.record import SelectionRecord, vector_width


class Wanted(NamedTuple):
    """The kept features that come from one column of documents or of vectors."""

    kind: str
    column: str  # in the new data
    features: Array  # their places in the selection
    keys: list[Any]  # their words, or their positions


def wanted_of(selection: SelectionRecord, options: Options) -> list[Wanted]:
    documents, groups = documents_of(selection, options), dict[tuple[str, str], dict[int, Any]]()
    for feature, name in enumerate(selection.names):
        if (origin := selection.kept.origins.get(name)) and origin.kind != "date":
            groups.setdefault((origin.kind, documents.get(origin.column, origin.column)), {})[feature] = (
                origin.key
            )
    return [Wanted(*source, np.array(list(keys)), list(keys.values())) for source, keys in groups.items()]


def require_same_documents(selection: SelectionRecord, wanted: Wanted, are_tokens: bool) -> None:
    """Refuses strings in place of lists of tokens, and the reverse, since their words would differ."""
    before = selection.kept.origins[selection.table["feature"][int(wanted.features[0])].as_py()].column
    if are_tokens != (selection.kept.traits.forms.get(before) == TOKENS):
        kind = "strings" if are_tokens else "lists of tokens"
        raise InputError(f"the selection was made on {kind}; give the documents as {kind} too")


def by_position(selection: SelectionRecord, wanted: Wanted) -> SelectionRecord:
    """Returns some entries of vectors as a selection of the columns of a matrix."""
    width = vector_width(selection.kept.traits, wanted.column)
    return selection.part(wanted.features, np.array(wanted.keys), width, "matrix")


def matrix_of(selection: SelectionRecord, wanted: Wanted, column: Any, codes: bool, options: Options) -> Any:
    """Returns the wanted features of a column. Words are int64, so that products of them do not overflow."""
    if wanted.kind == "text":
        from gpu_mifs.inputs.text.tokens import Tokenizer
        from gpu_mifs.inputs.text.words import count_words

        if column.null_count < len(column):
            require_same_documents(selection, wanted, is_list(column.type))
        return count_words([column], Tokenizer.of(options), vocabulary=wanted.keys)[0].astype(np.int64)
    from gpu_mifs.inputs.vectors import vector_matrix

    matrix, part = vector_matrix(column, wanted.column), by_position(selection, wanted)
    if is_sparse(matrix):
        matrix.check_format(full_check=True)
    kept = matrix[:, places_by_position(part, matrix.shape[1])]
    return (
        kept
        if not codes
        else sparse_codes(part, kept).tocsr()
        if is_sparse(kept)
        else dense_codes(part, kept)
    )


def side_by_side(parts: Sequence[Any], order: Array, names: Sequence[str]) -> Any:
    """Joins matrices and tables, with their columns in this `order`. With any table, the result is one."""
    if not any(isinstance(part, pa.Table) for part in parts):
        if any(map(is_sparse, parts)):
            from scipy import sparse

            whole = parts[0] if len(parts) == 1 else sparse.hstack(list(map(sparse.csr_array, parts)), "csr")
        else:
            whole = np.hstack(parts)
        return whole if np.array_equal(order, np.arange(len(order))) else whole[:, order]
    labels = [label for part in parts for label in getattr(part, "column_names", [None] * part.shape[1])]
    columns = [
        column
        for part in parts
        for column in (part.columns if isinstance(part, pa.Table) else columns_of(part))
    ]
    labelled = [
        names[feature] if labels[place] is None else labels[place] for feature, place in enumerate(order)
    ]
    return pa.Table.from_arrays([columns[place] for place in order], labelled)


def columns_of(matrix: Any) -> list[pa.Array]:
    return [to_arrow(column) for column in (matrix.toarray(order="F") if is_sparse(matrix) else matrix).T]
