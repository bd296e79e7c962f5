"""Every option, declared once: each field is a keyword in Python and a flag of the command."""

import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from gpu_mifs import backends
from gpu_mifs._helpers.limits import LEAST_MEMORY, MAX_NGRAMS, MAX_PERMUTATIONS, MAX_RESAMPLES
from gpu_mifs._helpers.threads import MAX_THREADS
from gpu_mifs.binning.spec import MDL, parse_spec
from gpu_mifs.errors import OptionError, suggestion
from gpu_mifs.inputs.delimited.options import CsvOptions

MEASURES = ("mi", "symmetric_uncertainty", "gain_ratio", "corrected_mi")
METHODS = ("classwise", "mrmr", "mim", "mifs", "cife", "icap", "jmi", "jmim", "disr", "njmim", "cmim", "cmi")
DATE_PARTS = ("year", "month", "day", "weekday", "hour")
SCIKIT_LEARN_TOKEN = r"(?u)\b\w\w+\b"
TEXT_OPTIONS = ("columns", "token_pattern", "stop_words", "max_df", "char_ngrams", "min_df", "ngrams")
SHANNON_WITHIN = 1e-7  # of order 1, as np.arange makes

# The groups of options. A call takes some of them.
INPUT, BINNING, RUNNING, ORDER, TIES, MEASURE, TEST, SEED, GIVEN, CLASSES, PAIRS, GREEDY = range(12)
PACKING = (INPUT, BINNING, RUNNING)
RANKING = (*PACKING, ORDER, TIES, MEASURE)
SCORING = (*RANKING, GIVEN, TEST, SEED)
SELECTING = (*RANKING, GIVEN, GREEDY, SEED)


def _option(group: int, default: Any, help: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"group": group, "help": help, **metadata})


@dataclass(frozen=True, kw_only=True)
class Options:
    measure: str = _option(
        MEASURE, None, "what to score; by default corrected_mi where it can be", choices=MEASURES
    )
    alpha: float = _option(ORDER, 1.0, "the order of the information: above 0, or inf; 1 is Shannon's")
    side: str = _option(ORDER, "class", "whose uncertainty is measured", choices=("class", "feature"))
    ties: str = _option(
        TIES, "relevance", "what decides between equal scores", choices=("relevance", "order")
    )
    permutations: int = _option(
        TEST, 0, "shuffles of the classes, for p-values", within=(0, MAX_PERMUTATIONS)
    )
    seed: int = _option(SEED, 0, "of the shuffles, or of the half-samples", within=(0, 2**63 - 1))
    given: Sequence[str | int] = _option(GIVEN, (), "a column to control for, such as age; may be repeated")

    direction: str = _option(
        CLASSES, "for", "the words that lead a class's ranking", choices=("for", "against", "both")
    )

    by: str = _option(PAIRS, "synergy", "what ranks a pair", choices=("synergy", "joint"))
    pairs: bool = _option(GREEDY, False, "start from the pairs that tell more together than chance would")
    method: str = _option(GREEDY, None, "the criterion; by default classwise at order 1", choices=METHODS)
    fdr: float = _option(GREEDY, 0.05, "the false discovery rate that k='auto' and `gained` allow")
    beta: float = _option(GREEDY, 1.0, "the weight of redundancy in mifs")
    include: Sequence[str | int] = _option(GREEDY, (), "a feature to start from")
    exclude: Sequence[str | int] = _option(GREEDY, (), "a feature to leave out")
    resamples: int = _option(
        GREEDY,
        0,
        "half-samples to select from again, to see how stable the picks are",
        within=(0, MAX_RESAMPLES),
    )

    bins: str = _option(
        BINNING, "auto", "auto, auto:K, presence, categorical, quantile:K, width:K, width or mdl"
    )
    column_bins: Mapping[str | int, str] | None = _option(BINNING, None, "NAME=SPEC: the bins of one feature")
    target_bins: str = _option(BINNING, "auto", "the bins of the target")
    missing: str = _option(
        BINNING, "level", "what missing values do", choices=("level", "pairwise", "complete")
    )

    sample_weight: Any = _option(INPUT, None, "the column that says how much each row counts")
    drop: Sequence[str] = _option(INPUT, (), "a column of a table that is no feature, such as an ID")
    text: str | Sequence[str] | None = _option(INPUT, None, "a column of documents, whose words are features")
    columns: str | Sequence[str] | None = _option(
        INPUT, None, "with text: a column to score beside the words, or 'rest'"
    )
    token_pattern: str | None = _option(INPUT, None, "with text: a regular expression for a token")
    stop_words: str | Sequence[str] | None = _option(
        INPUT, None, "with text: 'english', or a file of words to leave out"
    )
    max_df: int | float | None = _option(
        INPUT, None, "with text: the most documents that a word may be in, or their share"
    )
    char_ngrams: Sequence[int] | None = _option(
        INPUT, None, "with text: runs of so many characters in place of words"
    )
    min_df: int | float = _option(
        INPUT, 1, "with text: the fewest documents that a word must be in, or their share"
    )
    ngrams: int = _option(INPUT, 1, "with text: the most words in a phrase", within=(1, MAX_NGRAMS))
    labels: str | os.PathLike[str] | None = _option(INPUT, None, "a file with each row's class")
    label_separator: str | None = _option(INPUT, None, "cuts a target such as 'sport,uk' into several labels")
    transpose: bool = _option(INPUT, False, "the rows are features, and the columns samples")
    date_parts: Sequence[str] = _option(
        INPUT, DATE_PARTS[:3], f"what a date becomes: {', '.join(DATE_PARTS)}"
    )
    names: Any = _option(INPUT, None, "the names of a matrix's features: a file with one a line, or A,B")

    backend: Any = _option(RUNNING, "auto", "where to compute", choices=("auto", *backends.NAMES))
    threads: int | None = _option(
        RUNNING, None, "CPU threads; all that this job may use", within=(1, MAX_THREADS)
    )
    progress: bool | None = _option(RUNNING, None, "a bar on long work; shown if stderr is a terminal")

    memory_limit: Any = _option(RUNNING, None, "the memory to use, such as 4GB; what is free by default")
    client: Any = _option(RUNNING, None, "a Dask client, whose workers then read and count")

    csv: CsvOptions = field(default_factory=CsvOptions)
    among_other_tables: bool = False  # under `score_tables`, where `column_bins` may name their columns too
    as_given: bool = False  # every column is one feature, as scikit-learn's functions must have it

    @classmethod
    def parse(cls, given: Mapping[str, Any], groups: Iterable[int], call: str) -> "Options":
        known = option_names(groups)
        for name in given:
            if name not in known:
                elsewhere = name in option_names(range(GREEDY + 1))
                mend = "leave it out" if elsewhere else suggestion(name, known)
                mend = _MENDS.get(name, mend)
                raise OptionError(f"{call} has no option {name!r}; {mend}")
        csv = CsvOptions(**{name: value for name, value in given.items() if name in _CSV_NAMES})
        options = cls(csv=csv, **{name: value for name, value in given.items() if name not in _CSV_NAMES})
        options._check_each(given)
        options._choose_defaults(selects="method" in known)
        options._check_together()
        return options

    def csv_names(self) -> list[str]:
        """The options for CSV files that are set."""
        return [name for name in _CSV_NAMES if getattr(self.csv, name) not in (None, ())]

    def changed(self, **values: Any) -> "Options":
        return replace(self, **values)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_each(self, given: Mapping[str, Any]) -> None:
        for name in given.keys() & _FIELDS.keys():
            value, metadata = given[name], _FIELDS[name].metadata
            if value is None and _FIELDS[name].default is None:
                continue
            if "within" in metadata:
                self._set(name, whole_number(name, value, *metadata["within"]))
            # Tests hand in a back end itself, which they may have retuned.
            is_backend = name == "backend" and hasattr(value, "xp")
            if (
                "choices" in metadata
                and not is_backend
                and not (isinstance(value, str) and value in metadata["choices"])
            ):
                raise OptionError(
                    f"{name}={value!r} is unknown; {suggestion(str(value), metadata['choices'])}"
                )
        alpha = real_number("alpha", self.alpha)
        if not alpha > 0:
            raise OptionError(
                f"alpha must be above 0 (1 is Shannon's order, and inf is allowed), not {self.alpha}"
            )
        self._set("alpha", 1.0 if abs(alpha - 1) <= SHANNON_WITHIN else alpha)
        self._set("beta", real_number("beta", self.beta))
        if not 0 <= self.beta < math.inf:
            raise OptionError(f"beta must be 0 or more, and finite, not {self.beta}")
        self._set("fdr", discovery_rate(self.fdr))
        for name in ("include", "exclude", "drop", "date_parts", "given"):
            self._set(name, listed(name, getattr(self, name)))
        if unknown := [part for part in self.date_parts if part not in DATE_PARTS]:
            raise OptionError(f"date_parts has no {unknown[0]!r}; {suggestion(str(unknown[0]), DATE_PARTS)}")
        self._set("date_parts", tuple(dict.fromkeys(self.date_parts)))
        if self.memory_limit is not None:
            self._set("memory_limit", byte_count("memory_limit", self.memory_limit))
        if self.client is not None and not hasattr(self.client, "scheduler_info"):
            raise OptionError("client must be a dask.distributed.Client, such as Client('tcp://host:8786')")
        parse_spec(self.bins)
        if parse_spec(self.target_bins, "target_bins") == MDL:
            raise OptionError("target_bins='mdl' would cut the target by itself; use another rule")
        if not isinstance(self.column_bins, Mapping | None):
            raise OptionError("column_bins must map names or indices to specs, as in {'age': 'quantile:5'}")
        for column, spec in (self.column_bins or {}).items():
            parse_spec(spec, f"column_bins[{column!r}]")
        self._set("drop", _column_names("drop", self.drop))
        self._check_text()
        self._check_conditions()
        for name in ("transpose", "pairs"):
            if not isinstance(getattr(self, name), bool):
                raise OptionError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if not isinstance(self.label_separator, str | None) or self.label_separator == "":
            raise OptionError(f"label_separator must be some text, such as ',', not {self.label_separator!r}")
        if not isinstance(self.labels, str | os.PathLike | None):
            raise OptionError("labels must be the path of a file; pass an array of classes as y")

    def _check_conditions(self) -> None:
        are_keys = all(isinstance(own, str | Integral) and not isinstance(own, bool) for own in self.given)
        if not are_keys or len(set(self.given)) < len(self.given):
            raise OptionError("given must name columns of X, each once; to control for an array, add it to X")
        if isinstance(self.sample_weight, Mapping):
            raise OptionError(
                "sample_weight must have a weight for each row; scikit-learn's compute_sample_weight "
                "makes those from the weights of classes"
            )
        for name in ("drop", "text"):
            if both := set(listed(name, getattr(self, name))).intersection(self.given):
                raise OptionError(f"{min(both)!r} is in both {name} and given; take it out of one")
        if self.resamples == 1:
            raise OptionError("resamples must be 2 or more, such as 50, since their picks are compared")
        if isinstance(self.sample_weight, Integral):  # a frame's column may have a number
            self._set("sample_weight", str(self.sample_weight))

    @property
    def weight_columns(self) -> tuple[str, ...]:
        """The column that `sample_weight` names, if it names one."""
        return (self.sample_weight,) if isinstance(self.sample_weight, str) else ()

    @property
    def given_columns(self) -> tuple[str, ...]:
        """The columns to control for that must be read beside the documents."""
        return tuple(own for own in self.given if isinstance(own, str)) if self.texts else ()

    @property
    def bins_see_classes(self) -> bool:
        return sees_classes(self.bins, self.column_bins)

    def _check_text(self) -> None:
        texts = _column_names("text", self.text)
        self._set("text", texts if len(texts) > 1 else texts[0] if texts else None)
        if self.columns is not None:
            names = _column_names("columns", self.columns)
            self._set("columns", "rest" if names == ("rest",) else names)
        if self.token_pattern is not None:
            try:
                groups = re.compile(self.token_pattern).groups if isinstance(self.token_pattern, str) else 2
            except re.error as error:
                raise OptionError(f"token_pattern is not a regular expression: {error}") from None
            if groups > 1:
                raise OptionError(
                    "token_pattern must be text with at most one group; write the others (?:...)"
                )
        if self.stop_words is not None and not (
            isinstance(self.stop_words, str) and self.stop_words == "english"
        ):
            self._set("stop_words", _stop_words(self.stop_words))
        self._set("min_df", _count_or_share("min_df", self.min_df))
        if self.max_df is not None:
            self._set("max_df", _count_or_share("max_df", self.max_df))
        if self.char_ngrams is not None:
            ends = [
                whole_number("char_ngrams", end, 1, MAX_NGRAMS)
                for end in listed("char_ngrams", self.char_ngrams)
            ]
            if len(ends) != 2 or ends[0] > ends[1]:
                raise OptionError(f"char_ngrams must be the fewest and the most characters, not {ends}")
            self._set("char_ngrams", tuple(ends))

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns of documents."""
        return listed("text", self.text)

    def _choose_defaults(self, selects: bool) -> None:
        """Of the options whose default depends on others. A published method keeps its published formula."""
        knows_chance = self.alpha == 1 and not self.bins_see_classes
        if not self.method:
            self._set("method", "classwise" if knows_chance else "mrmr")
        if not self.measure:
            corrects = knows_chance and (not selects or self.method == "classwise")
            self._set("measure", "corrected_mi" if corrects else "mi")

    def _check_together(self) -> None:
        if self.alpha != 1 and self.measure != "mi":
            raise OptionError(
                f"measure={self.measure!r} exists only at alpha=1; use measure='mi' for other orders"
            )
        if self.given and self.alpha != 1 and self.side != "class":
            raise OptionError("away from alpha=1, given exists only with side='class'")
        if self.given and self.pairs:
            raise OptionError("pairs are not searched under given; leave one out")
        for what, is_asked in (
            ("method='classwise'", self.method == "classwise"),
            ("measure='corrected_mi'", self.measure == "corrected_mi"),
            ("a permutation test", self.permutations),
            ("resampling", self.resamples),
            ("pairs=True", self.pairs),
        ):
            if is_asked:
                self.require_chance(what)
        given = [name for name in TEXT_OPTIONS if getattr(self, name) != _FIELDS[name].default]
        if self.text is None and given:
            raise OptionError(f"{given[0]} applies to documents; name their column with text")
        if self.char_ngrams and (clash := {"token_pattern", "stop_words", "ngrams"}.intersection(given)):
            raise OptionError(f"char_ngrams takes characters in place of words; leave out {min(clash)}")
        if self.text is not None and not self.columns:
            if self.bins not in ("auto", "presence"):
                raise OptionError(f"words are scored by presence; leave out bins={self.bins!r}")
            self._set("bins", "presence")

    def require_chance(self, what: str) -> None:
        """Refuses `what`, which compares scores with chance, if the bins have seen the classes."""
        if self.bins_see_classes:
            raise OptionError(
                f"{what} does not go with bins='mdl': cuts that have seen the classes beat chance even on "
                "noise; leave one out"
            )

    def effective(self, groups: Iterable[int]) -> dict[str, Any]:
        """The options of these groups that decide a result, as plain values."""
        names = option_names(set(groups) - {RUNNING})
        values = {name: getattr(self.csv if name in _CSV_NAMES else self, name) for name in names}
        unsaid = {"names", "labels", *set(_CSV_NAMES).difference(self.csv_names())}
        unsaid |= set() if self.weight_columns else {"sample_weight"}
        return {name: _plain(value) for name, value in values.items() if name not in unsaid}


_FIELDS = {option.name: option for option in fields(Options) if option.metadata}
_MENDS = {  # for what is often given as an option to a call that has none such
    "target": "pass the target as y, the second argument",
    "resamples": "it is for select",
    "k": "call .keep(k=...) on scores, or use select",
    "fdr": "score with permutations=200 and call .keep(fdr=...), or use select",
}
_CSV_NAMES = tuple(option.name for option in fields(CsvOptions))


def sees_classes(bins: str, column_bins: Mapping[str | int, str] | None) -> bool:
    """Whether any feature is cut with an eye on the classes."""
    return MDL.rule in (bins, *(column_bins or {}).values())


def option_names(groups: Iterable[int]) -> list[str]:
    groups = set(groups)
    names = [name for name, option in _FIELDS.items() if option.metadata["group"] in groups]
    return [*names, *_CSV_NAMES] if INPUT in groups else names


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): item for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if hasattr(value, "item") else value


def whole_number(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    if (
        isinstance(value, Integral)
        and not isinstance(value, bool)
        and lowest <= int(value) <= (highest or math.inf)
    ):
        return int(value)
    allowed = f"of {lowest} or more" if highest is None else f"from {lowest} to {highest:,}"
    raise OptionError(f"{name} must be a whole number {allowed}, not {value!r}")


def feature_count(k: Any, *words: str) -> int | str:
    """A whole number, or one of `words`."""
    if isinstance(k, str) and k not in words:
        raise OptionError(f"k must be a whole number, or {' or '.join(map(repr, words))}, not {k!r}")
    return k if isinstance(k, str) else whole_number("k", k, 0)


def real_number(name: str, value: Any) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and value == value
    if not is_number or sys.float_info.max < abs(value) < math.inf:
        raise OptionError(f"{name} must be a number that a float can hold, not {value!r:.40}")
    return float(value)


def discovery_rate(value: Any) -> float:
    if not 0 < (rate := real_number("fdr", value)) <= 1:
        raise OptionError(f"fdr must be above 0 and at most 1, such as 0.05, not {value!r}")
    return rate


def byte_count(name: str, value: Any) -> int:
    """From a number of bytes, or text such as "4GB" or "512MiB"."""
    if isinstance(value, str) and (
        match := re.fullmatch(r"(\d{1,15}\.?\d*) ?(?:([kmgt])(i?))?b?", value.lower())
    ):
        value = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    if not isinstance(value, Real) or not LEAST_MEMORY <= float(value) < math.inf:
        raise OptionError(
            f"{name} must be a size such as '4GB' or '512MiB', and at least 64 KiB, not {value!r}"
        )
    return int(float(value))


def _count_or_share(name: str, value: Any) -> int | float:
    if isinstance(value, Integral):
        return whole_number(name, value, 1, 2**31)
    if not 0 < (share := real_number(name, value)) <= 1:
        raise OptionError(f"{name} must be a share up to 1.0, or a whole number, not {value!r}")
    return share


def _column_names(name: str, value: Any) -> tuple[str, ...]:
    """One name or several, each once. A frame's columns may be named by numbers."""
    names = listed(name, value)
    if not all(isinstance(own, str | Integral) for own in names):
        raise OptionError(f"{name} must be the name of a column, or a list of names")
    return tuple(dict.fromkeys(map(str, names)))


def _stop_words(given: Any) -> tuple[str, ...]:
    """Returns the words of a list or of a file, so that a selection carries them."""
    if isinstance(given, str | os.PathLike):
        try:
            given = Path(given).expanduser().read_text("utf-8-sig").split()
        except (OSError, UnicodeError) as error:
            raise OptionError(f"stop_words must be 'english', a list or a UTF-8 file, but {error}") from None
    words = listed("stop_words", given)
    if not all(isinstance(word, str) for word in words):
        raise OptionError("stop_words must hold only text")
    return tuple(sorted(set(map(str, words))))


def listed(name: str, value: Any) -> tuple[Any, ...]:
    """One item or several, as a tuple."""
    if isinstance(value, str | Integral):
        return (value,)
    if value is not None and not isinstance(value, Iterable):
        raise OptionError(f"{name} must be a list, not {value!r}")
    return () if value is None else tuple(value)
