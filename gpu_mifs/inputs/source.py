"""From what a caller passed as X and y to named features and a target of the same length."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import batches_within, is_on_gpu, is_sparse
from gpu_mifs._helpers.limits import MAX_FEATURES, MAX_ROWS
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.containers import has_named_rows, is_table, library_of, read_container
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import MATRIX_FORMATS, Files
from gpu_mifs.inputs.names import IndexNames, require_unique
from gpu_mifs.inputs.parts import Part
from gpu_mifs.inputs.schema import Origin, Schema
from gpu_mifs.inputs.targets import target_of
from gpu_mifs.inputs.traits import Traits
from gpu_mifs.inputs.weights import weights_of
from gpu_mifs.options import Options

_DOCUMENT_BYTES, _PARTS_PER_RELEASE = 2**23, 4
# The formats that some options are for. The others are for any table.
_FORMATS_OF_OPTION = {
    "delimiter": ["CSV"],
    "quote": ["CSV"],
    "header_row": ["CSV", "Excel"],
    "sheet": ["Excel"],
    "encoding": ["CSV", "ARFF", "JSON", "class folders", "fastText", "lines"],
}


@dataclass(frozen=True)
class Source:
    features: Any  # a dense or sparse matrix, or a list of columns
    target: Any  # a NumPy, CuPy or chunked Arrow array, or None
    schema: Schema
    rows: int
    weights: Any = None  # a float for each row, on the host

    @property
    def values(self) -> int:
        return self.features.nnz if is_sparse(self.features) else self.rows * len(self.schema.names)

    @property
    def on_gpu(self) -> bool:
        return is_on_gpu(self.features)


def load_dataset(X: Any, y: Any, options: Options) -> Dataset:
    """Reads files whole, or brings a container into a form that packing knows."""
    if isinstance(X, Files):
        from gpu_mifs.inputs import readers

        return readers.read(X, reading_for(y, options))
    is_named = options.transpose and has_named_rows(X)
    require_same_order(X := X.T if is_named else X, y)
    require_same_order(X, options.sample_weight, "sample_weight")
    names_columns = isinstance(y, str) or bool(options.text or options.drop or options.weight_columns)
    dataset = read_container(X, as_table=names_columns)
    if is_named or not options.transpose:
        return dataset
    from gpu_mifs.inputs.transposing import transposed

    return transposed(dataset, Reading(), is_raw=False)


def reading_for(y: Any, options: Options) -> Reading:
    target, beside = (
        [y] if isinstance(y, str) else [],
        [] if options.columns == "rest" else options.columns or [],
    )
    takes_all = not options.texts or options.columns == "rest"
    others = [*beside, *options.given_columns, *options.weight_columns]
    columns = None if takes_all else list(dict.fromkeys([*options.texts, *others, *target]))
    # A dropped column stays text, so that nothing in it can be refused.
    as_text = [*options.texts, *options.drop, *(target if options.label_separator else ())]
    named = [*target, *options.weight_columns, *options.texts, *options.drop, *options.csv.categories]
    return Reading(options.csv, columns, as_text, named=named, transposed=options.transpose)


def require_same_order(X: Any, y: Any, name: str = "y") -> None:
    """pandas users expect rows to be matched by index. Where position differs, neither is safe."""
    if not library_of(X) == library_of(y) == "pandas" or len(X) != len(y) or X.index.equals(y.index):
        return
    if X.index.nlevels == y.index.nlevels and X.index.isin(y.index).all() and y.index.isin(X.index).all():
        raise InputError(
            f"X and {name} have the same index in different orders; pass {name}.loc[X.index] to match them "
            f"by label, or {name}.to_numpy() to match them by position"
        )


def require_format_for_options(X: Any, options: Options) -> None:
    """Refuses the options for reading that say nothing about this kind of input."""
    for name in options.csv_names():
        formats, own = _FORMATS_OF_OPTION.get(name), X.format if isinstance(X, Files) else None
        if formats and own not in formats and not (name == "encoding" and options.labels):
            raise OptionError(f"{name} is for reading {formats[0]} files, and X is not one; leave it out")
        is_numbers = getattr(getattr(X, "dtype", None), "kind", "O") in "biuf"
        if not formats and (own in MATRIX_FORMATS or is_sparse(X) or is_numbers):
            mend = "use column_bins={name: 'categorical'}" if name == "categories" else "leave it out"
            raise OptionError(f"{name} is for the text in a table, and X is a matrix; {mend}")


def source_of(dataset: Dataset, y: Any, options: Options, part: Part | None, needs_target: bool) -> Source:
    """Takes the features of one `part` of a table. Without one, every column is a feature.

    If the caller keeps no reference to `dataset`, documents are freed while they are cut into words.
    """
    rows = checked_rows(dataset.features.shape[0])
    target, weights = (
        target_of(dataset, y, rows, options, needs_target),
        weights_of(dataset, y, rows, options),
    )
    if not is_table(dataset.features):
        features, schema = dataset.features, matrix_schema(dataset.features.shape[1], dataset.names, options)
    elif part is None or part.kind == "table":
        features, schema = _columns(dataset, part and part.columns, options)
    else:
        chunks, traits = dataset.features.column(part.columns[0]).chunks, dataset.traits
        del dataset
        features, keys = expanded(chunks, part, options)
        schema = named_part(part, keys, traits, options)
    require_features(len(schema.names))
    return Source(features, target, schema, rows, weights)


def require_features(features: int) -> None:
    if not 0 < features <= MAX_FEATURES:
        raise InputError(f"X has {features:,} features beside the target; give from 1 to {MAX_FEATURES:,}")


def checked_rows(rows: int) -> int:
    if not 0 < rows <= MAX_ROWS:
        raise InputError(f"X has {rows:,} rows; give from 1 to {MAX_ROWS:,}")
    return rows


def matrix_schema(width: int, own_names: Sequence[str] | None, options: Options) -> Schema:
    """`own_names` are those that the matrix came with: a list, or else the ids of an svmlight file."""
    if options.names is not None:
        return Schema("table", given_names(options.names, width))
    if own_names is None:
        return Schema("matrix", IndexNames(width))
    return Schema("table" if isinstance(own_names, list) else "ids", own_names)


def expanded(chunks: list[Any], part: Part, options: Options) -> tuple[Any, Any]:
    """Returns the matrix of a column of documents or vectors, and its words or positions in Arrow."""
    import pyarrow as pa

    if part.kind == "vectors":
        from gpu_mifs._helpers.arrow import to_arrow
        from gpu_mifs.inputs.vectors import vector_matrix

        matrix = vector_matrix(pa.chunked_array(chunks), part.columns[0])
        return matrix, to_arrow(np.arange(matrix.shape[1]))
    from gpu_mifs.inputs.text.tokens import Tokenizer
    from gpu_mifs.inputs.text.words import count_words
    from gpu_mifs.inputs.unify import Frequencies

    frequencies = Frequencies(options.min_df, options.max_df)
    matrix, words, most_holders = count_words(_used_up(chunks), Tokenizer.of(options), frequencies)
    frequencies.among(matrix.shape[0]).require_words(len(words), most_holders)
    return matrix, words


def _used_up(chunks: list[Any]) -> Iterator[Any]:
    """Yields a column in parts, and takes them out of the list of its chunks."""
    import pyarrow as pa

    sizes = np.array([chunk.nbytes + 1 for chunk in chunks])
    for number, batch in enumerate(batches_within(sizes, _DOCUMENT_BYTES), 1):
        if number % _PARTS_PER_RELEASE == 0:  # each time, the threads also lose their own pages
            pa.default_memory_pool().release_unused()
        yield pa.chunked_array([chunks.pop(0) for _ in range(batch.stop - batch.start)])


def named_part(part: Part, keys: Any, traits: Traits, options: Options) -> Schema:
    """As `Part.schema`, with any `names` that were given for the entries of vectors."""
    schema = part.schema(keys, traits)
    if options.names is None or part.kind == "text":
        return schema
    return replace(schema, names=given_names(options.names, len(keys)))


def _columns(dataset: Dataset, names: list[str] | None, options: Options) -> tuple[Any, Schema]:
    from gpu_mifs.inputs.columns import table_features

    table, traits = dataset.features, dataset.traits
    table = table if names is None or names == table.column_names else table.select(names)
    if not (traits.is_typed or options.as_given):
        from gpu_mifs.inputs.cells.frames import with_text_typed

        table, traits = with_text_typed(table, options.csv, traits)
    if options.names is not None:
        table = table.rename_columns(given_names(options.names, table.num_columns))
    columns = table_features(table, options.date_parts, traits.class_names)
    dates = {column.name: Origin("date", column.source, column.part) for column in columns if column.part}
    types = {column.source: column.data.type for column in columns}
    return columns, Schema("table", [column.name for column in columns], dates, (), types, traits)


def given_names(given: Any, features: int) -> list[str]:
    if isinstance(given, str | os.PathLike):
        from gpu_mifs.inputs.labels import read_names

        given = read_names(given, features)
    if not hasattr(given, "__iter__"):
        raise OptionError(f"names must be a file, or a list with a name for each feature, not {given!r}")
    names = [str(name) for name in given]
    if len(names) != features:
        mend = "give one for each, or pass transpose=True if the rows are the features"
        raise OptionError(f"names has {len(names):,} entries, but X has {features:,} features; {mend}")
    require_unique(names)
    return names
