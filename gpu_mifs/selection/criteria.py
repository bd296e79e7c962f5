"""The criteria. f is a candidate, s a pick so far and C the class; docs/selection.md has the formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.counting.steps import Term
from gpu_mifs.errors import OptionError
from gpu_mifs.options import Options
from gpu_mifs.stats import measures
from gpu_mifs.stats.chance import expected_information
from gpu_mifs.stats.measures import Sums


class Pair(NamedTuple):
    """Candidates against the last pick. The fields are sums of n log n, as in `Sums`."""

    sums: Sums
    f: Array
    fc: Array
    c: int
    total: int
    relevance: Array
    options: Options

    def term(self, which: Term) -> Array:
        return getattr(self, which.name.lower())()

    def gain(self) -> Array:
        """I(f;C | s). For mRMR the pick stands in for the class and there is no condition: I(f;s)."""
        return measures.score(self.sums, self.options.measure, self.options.alpha, self.options.side)

    def unshared_redundancy(self) -> Array:
        """I(f;s) - I(f;s | C)"""
        sums = self.sums
        if self.options.measure == "corrected_mi":  # the same, in terms of the classes that are shuffled
            return self.relevance - self.gain()
        redundancy = sums.bits(sums.fs - self.f + (self.total - sums.s))
        return redundancy - sums.bits(sums.fsc - self.fc + (self.c - sums.sc))

    def joint_information(self) -> Array:
        """I(f,s;C)"""
        sums = self.sums
        information = sums.bits(sums.fsc - sums.fs + (self.total - self.c))
        if self.options.measure != "corrected_mi":
            return information
        chance = expected_information(sums.block, sums.counts, sums.contexts, jointly=True)
        return measures.beyond_chance(information, sums.contexts.xp.asarray(chance))

    def normalized_joint_information(self) -> Array:
        """I(f,s;C) / H(f,s,C)"""
        return self.joint_information() / self.sums.bits(self.total - self.sums.fsc)

    def harmful_redundancy(self) -> Array:
        return self.sums.contexts.xp.maximum(self.unshared_redundancy(), 0.0)


@dataclass(frozen=True)
class Criterion:
    # What the candidates are counted against: the last pick alone, it with the class, or all picks with it.
    against: Literal["nothing", "pick", "pick and class", "all picks"]
    term: Term | None
    running: Literal["sum", "min", "last"]  # how the terms of the picks combine
    # The weight with which the running value is taken off the relevance. Without one, it is the criterion.
    weight: Callable[[int, Options], float] | None = None
    starts_at_relevance: bool = False

    @property
    def seeks_partners(self) -> bool:
        """Whether a feature can be picked for what it tells only together with one earlier pick."""
        return self.against == "pick and class" and self.term is not None and not self.starts_at_relevance


CRITERIA = {
    "classwise": Criterion(
        "pick and class", None, "min", starts_at_relevance=True
    ),  # its terms are in classwise.py
    "mim": Criterion("nothing", None, "last", starts_at_relevance=True),
    "mrmr": Criterion("pick", Term.GAIN, "sum", lambda picks, options: 1 / picks),
    "mifs": Criterion("pick", Term.GAIN, "sum", lambda picks, options: options.beta),
    "cife": Criterion("pick and class", Term.UNSHARED_REDUNDANCY, "sum", lambda picks, options: 1.0),
    "icap": Criterion("pick and class", Term.HARMFUL_REDUNDANCY, "sum", lambda picks, options: 1.0),
    "jmi": Criterion("pick and class", Term.JOINT_INFORMATION, "sum"),
    "jmim": Criterion("pick and class", Term.JOINT_INFORMATION, "min"),
    "disr": Criterion("pick and class", Term.NORMALIZED_JOINT_INFORMATION, "sum"),
    "njmim": Criterion("pick and class", Term.NORMALIZED_JOINT_INFORMATION, "min"),
    "cmim": Criterion("pick and class", Term.GAIN, "min", starts_at_relevance=True),
    "cmi": Criterion("all picks", Term.GAIN, "last"),
}


def check_method(options: Options, missing: str) -> None:
    method = options.method
    if options.alpha != 1 and method not in ("mim", "mrmr", "cmi"):
        raise OptionError(
            f"method={method!r} exists only at alpha=1; for other orders use 'mim', 'mrmr' or 'cmi'"
        )
    if options.alpha != 1 and method == "cmi" and options.side != "class":
        raise OptionError("away from alpha=1, method='cmi' exists only with side='class'")
    allowed = ["corrected_mi"] if method == "classwise" else ["mi", "corrected_mi"]
    if options.measure not in allowed:
        mend = "name a published one, such as method='mrmr'" if options.measure == "mi" else "leave it out"
        raise OptionError(f"method={method!r} has no measure={options.measure!r}; {mend}")
    if missing == "pairwise" and method != "mim":
        raise OptionError(
            f"method={method!r} needs the same rows for every feature; use missing='level' or 'complete'"
        )
    if options.beta != 1 and method != "mifs":
        raise OptionError(f"beta belongs to method='mifs', not to {method!r}; leave it out")


def check_method_for_labels(method: str) -> None:
    """Refuses, for rows with several labels, the methods whose terms need one class in each row."""
    if method != "classwise" and CRITERIA[method].against not in ("nothing", "pick"):
        raise OptionError(
            f"method={method!r} needs one class in each row; "
            "for several labels use 'classwise', 'mrmr', 'mifs' or 'mim'"
        )
