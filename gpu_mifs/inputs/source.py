"""From what a caller passed as X and y to named features and a target of the same length."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from gpu_mifs._helpers.arrays import is_on_gpu, is_sparse
from gpu_mifs._helpers.limits import MAX_FEATURES, MAX_ROWS
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.containers import as_array, as_column, is_table, library_of, read_container
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.names import IndexNames, require_columns, require_unique
from gpu_mifs.options import Options


@dataclass(frozen=True)
class Schema:
    """What the features are, which is how a selection finds them again in new data."""

    kind: str  # "matrix" (by position), "table" (by name), "ids" (of an svmlight file) or "text"
    names: Sequence[str]
    dates: dict[str, tuple[str, str]] = field(default_factory=dict)  # feature: its column and part


@dataclass(frozen=True)
class Source:
    features: Any  # a dense or sparse matrix, or a list of columns
    target: Any  # a NumPy, CuPy or chunked Arrow array, or None
    schema: Schema
    rows: int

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
    require_same_order(X, y)
    return read_container(X, as_table=isinstance(y, str) or bool(options.text or options.drop))


def reading_for(y: Any, options: Options) -> Reading:
    text = [] if options.text is None else [options.text]
    columns = list(dict.fromkeys([*text, y] if isinstance(y, str) else text)) if text else None
    # A dropped column stays text, so that nothing in it can be refused.
    return Reading(options.csv, columns, [*text, *map(str, options.drop)])


def require_same_order(X: Any, y: Any) -> None:
    """pandas users expect rows to be matched by index. Where position differs, neither is safe."""
    if not library_of(X) == library_of(y) == "pandas" or len(X) != len(y) or X.index.equals(y.index):
        return
    if X.index.nlevels == y.index.nlevels and X.index.isin(y.index).all() and y.index.isin(X.index).all():
        raise InputError(
            "X and y have the same index in different orders; pass y.loc[X.index] to match them by label, "
            "or y.to_numpy() to match them by position"
        )


def require_csv_for_its_options(X: Any, options: Options) -> None:
    given = [name for name in options.csv_names() if name != "encoding" or options.labels is None]
    if given and not (isinstance(X, Files) and X.format == "CSV"):
        mend = "use column_bins={name: 'categorical'}" if given[0] == "categories" else "leave it out"
        raise OptionError(f"{given[0]} is for reading CSV files, and X is not one; {mend}")


def source_of(dataset: Dataset, y: Any, options: Options, *, needs_target: bool = True) -> Source:
    rows = checked_rows(dataset.features.shape[0])
    dataset = with_target(dataset, y, rows, options, needs_target)
    features, schema = features_of(dataset, options)
    require_features(len(schema.names))
    return Source(features, dataset.target, schema, rows)


def require_features(features: int) -> None:
    if not 0 < features <= MAX_FEATURES:
        raise InputError(f"X has {features:,} features beside the target; give from 1 to {MAX_FEATURES:,}")


def checked_rows(rows: int) -> int:
    if not 0 < rows <= MAX_ROWS:
        raise InputError(f"X has {rows:,} rows; give from 1 to {MAX_ROWS:,}")
    return rows


def column_named(table: Any, name: str, role: str) -> Any:
    if not is_table(table):
        raise InputError(f"{name!r} names the {role} column, but X is a matrix; pass a table, or the values")
    require_columns(table.column_names, [name], role)
    return table.column(name)


def features_beside(columns: Sequence[str], y: Any, options: Options) -> list[str]:
    """Returns the columns of a table that are neither its target nor dropped."""
    target = [y] if isinstance(y, str) else []
    require_columns(columns, target, "target")
    require_columns(columns, options.drop, "dropped")
    others = {*target, *options.drop}
    return [name for name in columns if name not in others]


def with_target(dataset: Dataset, y: Any, rows: int, options: Options, needed: bool) -> Dataset:
    """Returns the dataset with its target taken out of the table, read from `labels`, or given as `y`."""
    dataset = _with_given_target(dataset, y, rows, options)
    if dataset.target is None and needed:
        mend = (
            "name its column with y or --target" if is_table(dataset.features) else "pass y, or --labels FILE"
        )
        raise InputError(f"there is no target; {mend}")
    if dataset.target is not None and len(dataset.target) != rows:
        raise InputError(
            f"X has {rows:,} rows, but y has {len(dataset.target):,}; give one class for each row"
        )
    return dataset


def _with_given_target(dataset: Dataset, y: Any, rows: int, options: Options) -> Dataset:
    if options.labels is not None:
        if y is not None:
            raise OptionError("both a target and labels are given; leave one out")
        from gpu_mifs.inputs.labels import read_labels

        y = read_labels(options.labels, rows, type(options.csv)(encoding=options.csv.encoding))
    if isinstance(y, str):
        if y == options.text:
            raise OptionError(
                f"{y!r} is both the text and the target; name the column of classes as the target"
            )
        target = column_named(dataset.features, y, "target")
        return replace(dataset, features=dataset.features.drop_columns([y]), target=target)
    y = dataset.target if y is None else y
    return dataset if y is None else replace(dataset, target=_as_target(y))


def _as_target(y: Any) -> Any:
    if library_of(y) in ("pandas", "polars", "pyarrow") and len(getattr(y, "shape", ())) < 2:
        return as_column(y, "y")
    if is_sparse(y):
        y = (y.get() if is_on_gpu(y) else y).toarray() if 1 in y.shape else y
    array = y if is_sparse(y) else as_array(y, "y")
    if len(array.shape) == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if len(array.shape) != 1:
        raise InputError(f"y must hold one class for each row, not have the shape {tuple(array.shape)}")
    return array if array.dtype.kind in "biuf" and not hasattr(array, "mask") else as_column(array, "y")


def features_of(dataset: Dataset, options: Options) -> tuple[Any, Schema]:
    features = dataset.features
    if options.text is not None:
        from gpu_mifs.inputs.text import count_words

        documents = column_named(features, options.text, "text")
        matrix, words = count_words(documents, min_df=options.min_df, ngrams=options.ngrams)
        return matrix, Schema("text", words)
    for name in options.drop:
        column_named(features, name, "dropped")
    features = features.drop_columns(list(dict.fromkeys(options.drop))) if options.drop else features
    names = None if options.names is None else given_names(options.names, features.shape[1])
    if not is_table(features):
        if names is None and dataset.names is None:
            return features, Schema("matrix", IndexNames(features.shape[1]))
        by_id = names is None and not isinstance(dataset.names, list)
        return features, Schema(
            "ids" if by_id else "table", cast(Sequence[str], dataset.names) if names is None else names
        )
    from gpu_mifs.inputs.columns import table_features

    columns = table_features(
        features if names is None else features.rename_columns(names), options.date_parts
    )
    dates = {column.name: (column.source, column.part) for column in columns if column.part is not None}
    return columns, Schema("table", [column.name for column in columns], dates)


def given_names(given: Any, features: int) -> list[str]:
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        raise OptionError(f"names must be a list with a name for each feature, not {given!r}")
    names = [str(name) for name in given]
    if len(names) != features:
        raise OptionError(
            f"names has {len(names):,} entries, but X has {features:,} features; give one for each"
        )
    require_unique(names)
    return names
