"""Notices a target that was left among the features."""

from gpu_mifs._helpers.arrays import Array, is_sparse, on_device, to_host
from gpu_mifs.errors import warn
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.source import Source
from gpu_mifs.inputs.traits import NO_TRAITS

FEWEST_ROWS = 32  # in fewer, a real feature may well equal the target


def warn_if_target_is_a_feature(source: Source) -> None:
    features, target = source.features, source.target
    if target is None or (hasattr(target, "chunks") and target.type.num_fields):  # a list of labels
        return
    if source.rows < FEWEST_ROWS or is_sparse(features):
        return
    if isinstance(features, list):
        from gpu_mifs._helpers.arrow import to_arrow

        column = target if hasattr(target, "chunks") else None if on_device(target) else to_arrow(target)
        if column is not None and source.schema.traits.forms and hasattr(column, "chunks"):
            import pyarrow as pa

            from gpu_mifs.inputs.cells.frames import with_text_typed

            typed = with_text_typed(pa.table([column], ["y"]), CsvOptions(), NO_TRAITS)[0].column(0)
            column = typed if any(own.holds(typed) for own in features) else column
        alike = [] if column is None else [place for place, own in enumerate(features) if own.holds(column)]
    elif on_device(features) != on_device(target):
        return
    else:
        if hasattr(target, "chunks"):
            from gpu_mifs.inputs.columns import Column

            if not (own := Column("y", target)).is_number:
                return
            target = own.numbers()[0]
        # A few rows rule nearly every feature out, without a pass over the data.
        some = slice(None, None, source.rows // FEWEST_ROWS)
        suspects = (
            _same(to_host(features[some]), to_host(target[some])[:, None]).all(axis=0).nonzero()[0].tolist()
        )
        alike = [place for place in suspects[:FEWEST_ROWS] if _same(features[:, place], target).all()]
    if alike:
        warn(
            f"X holds the target: its feature {source.schema.names[alike[0]]!r} equals y in every row; "
            "leave it out, or give a table's target by its name"
        )


def _same(values: Array, target: Array) -> Array:
    return (values == target) | ((values != values) & (target != target))
