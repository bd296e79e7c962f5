"""Which `bins` spec each feature takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within
from gpu_mifs._helpers.limits import MAX_CUTS
from gpu_mifs.binning.spec import MDL, Spec, parse_spec
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.errors import OptionError
from gpu_mifs.inputs.names import find_features
from gpu_mifs.inputs.schema import with_date_parts
from gpu_mifs.inputs.source import Source
from gpu_mifs.options import Options

PRESENCE = Spec("presence")


def column_bins_by_index(options: Options, names: Sequence[str]) -> dict[int, str]:
    """Returns `column_bins` with each feature known by its index among `names`."""
    given = dict(options.column_bins or {})
    if given and options.among_other_tables:
        known = set(names)
        given = {key: spec for key, spec in given.items() if key in known or not isinstance(key, str)}
    return dict(zip(find_features(list(given), names, "column_bins"), given.values(), strict=True))


@dataclass(frozen=True)
class Specs:
    distinct: list[Spec]
    of_feature: Array  # an index into `distinct`

    @classmethod
    def resolve(cls, source: Source, options: Options, contexts: Contexts) -> "Specs":
        """The rows of each class decide how many bins `auto` makes."""
        class_rows = contexts.host_totals[-1:] if contexts.overlaps else contexts.host_totals
        shares = class_rows[class_rows > 0] / class_rows.sum()
        classes = 2.0 if len(shares) == 1 else 2 ** -(shares @ np.log2(shares))

        def spec_of(text: str) -> Spec:
            return parse_spec(text).for_features(contexts.total / contexts.unit, float(classes))

        names, features, default = source.schema.names, source.features, spec_of(options.bins)
        special = {feature: spec_of(text) for feature, text in column_bins_by_index(options, names).items()}
        is_table = isinstance(features, list)
        for index, spec in special.items():
            is_number = features[index].is_number if is_table else features.dtype != bool
            is_flag = not is_table or str(features[index].data.type) == "bool"
            if not is_number and spec.rule not in ("auto", "categorical", "presence" if is_flag else ""):
                raise OptionError(
                    f"column_bins gives {names[index]!r} the rule {spec.rule!r}, which is for numbers, "
                    "but it holds categories; use 'categorical' or 'auto'"
                )
        # What is controlled for must keep its rare categories apart, and must not have seen the classes.
        for index in with_date_parts(options.given, source.schema, "given"):
            if is_table and not features[index].is_number:
                special.setdefault(index, Spec("categorical"))
            elif default == MDL:
                special.setdefault(index, spec_of("auto"))
        if not is_table and features.dtype == bool:  # categories keep their levels under any rule
            default, special = PRESENCE, {}
        for index in range(len(names) - len(source.schema.dates), len(names)):
            if features[index].part == "month" and special.get(index, default).rule == "auto":
                special[index] = Spec("distinct")
        distinct = list(dict.fromkeys([default, *special.values()]))
        of_feature = np.zeros(len(names), np.int32)
        of_feature[list(special)] = [distinct.index(spec) for spec in special.values()]
        uses = [(default, len(names) - len(special)), *((spec, 1) for spec in special.values())]
        if sum(spec.bins * count for spec, count in uses if spec.rule == "width") > MAX_CUTS:
            raise OptionError(
                f"equal-width bins would take over {MAX_CUTS:,} cuts; ask for fewer with 'width:K'"
            )
        if MDL in distinct and contexts.overlaps:
            raise OptionError("bins='mdl' needs one class in each row; for several labels use another rule")
        return cls(distinct, of_feature)

    @property
    def common(self) -> Spec | None:
        """The spec, if there is just one."""
        return self.distinct[0] if len(self.distinct) == 1 else None

    def need_rows(self, classes: Contexts) -> bool:
        """Whether fitting must know each value's row, for its weight or its class."""
        return classes.weights is not None or MDL in self.distinct

    def of(self, feature: int) -> Spec:
        return self.distinct[self.of_feature[feature]]

    def groups(self, features: Array) -> Iterator[tuple[Spec, Array]]:
        """Each spec in use among `features`, with the places of those that take it."""
        for number, spec in enumerate(self.distinct):
            if len(places := np.flatnonzero(self.of_feature[features] == number)):
                yield spec, places

    def batches(self, sizes: Array, budget: int) -> list[tuple[Spec, Array]]:
        """All features, in groups of one spec whose `sizes` are about within `budget`."""
        batches = (np.arange(batch.start, batch.stop) for batch in batches_within(sizes, budget))
        return [(spec, batch[places]) for batch in batches for spec, places in self.groups(batch)]
