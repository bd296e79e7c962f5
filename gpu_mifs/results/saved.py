"""The saved form of a selection: versioned JSON, described in docs/results.md."""

import hashlib
import json
import math
import os
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs import __version__
from gpu_mifs._helpers.atomic import replacing
from gpu_mifs._helpers.limits import MAX_FEATURES
from gpu_mifs.binning.fitted import UNSEEN, FeatureBins
from gpu_mifs.errors import InputError, MifsError, one_line
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.opening import naming_faults
from gpu_mifs.inputs.schema import Origin
from gpu_mifs.inputs.traits import ColumnForm, Traits
from gpu_mifs.options import CLASSES, DATE_PARTS, SCIKIT_LEARN_TOKEN, SCORING, SELECTING, Options, listed
from gpu_mifs.results.record import Kept, SelectionRecord, vector_width
from gpu_mifs.results.resampled import Resampled

FORMAT, VERSION = "gpu_mifs.selection", 2
_KINDS = ("matrix", "table", "ids", "text", "vectors")
_REQUIRED_COLUMNS = {
    "feature": "string",
    "index": "int64",
    "score": "double",
    "rows": "int64",
    "levels": "int64",
}
_COLUMN_TYPES = ("string", "bool", "int64", "uint64", "double")
_KEEP_OPTIONS = (
    "k",
    "threshold",
    "fdr",
    "weights",
    "strata",
)  # that a result notes beside the options of its call


class _DamageError(Exception):
    """What is wrong with a document, for a message that also names its file."""


def save(selection: SelectionRecord, path: str | os.PathLike[str]) -> None:
    table, kept = selection.table.drop_columns(["cuts"]), selection.kept
    options = dict(selection.options)
    options["column_bins"] = None if options["column_bins"] is None else list(options["column_bins"].items())
    rows = zip(table.to_pylist(), kept.bins, strict=True)
    features = [row | {"encoding": vars(bins)} for row, bins in rows]
    document = _for_json({
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"gpu_mifs {__version__}",
        "options": options,
        "backend": selection.backend,
        "rows_left_out": selection.rows_left_out,
        "input": {
            "kind": selection.input_kind,
            "features": selection.input_features,
            "origins": kept.origins,
        },
        "reading": {
            "encoding": kept.traits.encoding,
            "decimal": kept.traits.decimal,
            "decimal_marks": sorted(kept.traits.decimal_marks),
            "columns": [{"name": name} | form._asdict() for name, form in kept.traits.forms.items()],
        },
        "columns": {column.name: str(column.type) for column in table.schema},
        "features": features,
    })  # fmt: skip
    if resampled := selection.resampled:
        document["resampled"] = asdict(resampled) | {"names": list(map(list, resampled.names.items()))}
    document["checksum"] = _checksum(document)
    with replacing(path) as file:
        file.write(json.dumps(document, allow_nan=False, indent=1).encode() + b"\n")


def read(path: str | os.PathLike[str]) -> SelectionRecord:
    with naming_faults(Path(path)):
        content = Path(path).expanduser().read_bytes()
    try:
        return _selection(json.loads(content))
    except (_DamageError, MifsError) as error:
        raise InputError(f"{path} is not a usable selection: {error}") from error
    except (ValueError, RecursionError, OverflowError, pa.ArrowException) as error:
        reason = one_line(error)[:120]
        raise InputError(
            f"{path} is not a usable selection: it is damaged or is not JSON ({reason})"
        ) from error


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity, and a bare "inf" could be a user's text."""
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        if list(value) == ["float"] and value["float"] in ("nan", "inf", "-inf"):
            return float(value["float"])
        return {key: _from_json(item) for key, item in value.items()}
    return [_from_json(item) for item in value] if isinstance(value, list) else value


def _checksum(document: dict[str, Any]) -> str:
    """Of the content, so a file that a formatter has laid out anew, or given 1 for 1.0, still passes."""

    def number(text: str) -> int | float:
        return int(float(text)) if float(text).is_integer() else float(text)

    content = json.loads(
        json.dumps({key: item for key, item in document.items() if key != "checksum"}), parse_float=number
    )
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise _DamageError(fault)


def _field(holder: Any, name: str, *kinds: type) -> Any:
    _require(isinstance(holder, dict) and name in holder, f"{name!r} is missing")
    _require(type(holder[name]) in kinds, f"{name!r} has the wrong type")
    return holder[name]


def _selection(raw: Any) -> SelectionRecord:
    _require(isinstance(raw, dict) and raw.get("format") == FORMAT, "it was not written by Selection.save")
    version = _field(raw, "version", int)
    _require(
        1 <= version <= VERSION,
        f"its format is version {version}, and this gpu_mifs reads up to {VERSION}; upgrade it",
    )
    document = _from_json(raw)
    document = _from_version_1(document) if version == 1 else document
    source, rows = _field(document, "input", dict), _field(document, "features", list)
    kind, features = _field(source, "kind", str), _field(source, "features", int)
    _require(kind in _KINDS and 0 < features <= MAX_FEATURES, "its 'input' is not a known one")
    bins = [_bins(_field(row, "encoding", dict)) for row in rows]
    table = _table(_field(document, "columns", dict), rows, bins)
    indices, names = np.array(table["index"].to_pylist(), np.int64), table["feature"].to_pylist()
    _require(
        ((indices >= 0) & (indices < features)).all(), f"an index lies outside its {features:,} features"
    )
    _require(len(set(names)) == len(np.unique(indices)) == len(rows), "a feature stands twice")
    options = _options(_field(document, "options", dict))
    origins = {name: _origin(name, own, options) for name, own in _field(source, "origins", dict).items()}
    _require(origins.keys() <= set(names), "an origin is of no feature")
    kinds = [origins[name].kind if name in origins else None for name in names]
    _require(
        set(kinds) <= {kind} and (kind != "text" or options["text"])
        if kind in ("text", "vectors")
        else kind == "table" or not origins,
        "its 'input' does not fit its features",
    )
    traits = _traits(_field(document, "reading", dict))
    for origin in origins.values():
        _require(
            origin.kind != "vectors" or origin.key < vector_width(traits, origin.column),
            "a vector's size is inconsistent",
        )
    backend, left_out = _field(document, "backend", str), _field(document, "rows_left_out", int)
    resampled = _resampled(_field(document, "resampled", dict), table) if options.get("resamples") else None
    _require(
        _field(raw, "checksum", str) == _checksum(raw), "its checksum fails, so it was changed after saving"
    )
    kept = partial(Kept, table, bins, origins, traits)
    return SelectionRecord(indices, options, backend, left_out, kind, features, kept, None, resampled)


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one column of documents, scikit-learn's tokens, and of its reading only the options."""
    source, options = _field(document, "input", dict), _field(document, "options", dict)
    origins = {
        name: ["date", *date]
        for name, date in _field(source, "dates", dict).items()
        if isinstance(date, list)
    }
    if options.get("text") is not None:
        words = [_field(row, "feature", str) for row in _field(document, "features", list)]
        origins, options = (
            {word: ["text", options["text"], word] for word in words},
            options | {"token_pattern": SCIKIT_LEARN_TOKEN},
        )
    encoding = options.get("encoding")
    reading = {
        "encoding": encoding,
        "decimal": options.get("decimal"),
        "decimal_marks": [",", "."],
        "columns": [],
    }
    return document | {"input": source | {"origins": origins}, "options": options, "reading": reading}


def _origin(name: str, saved: Any, options: dict[str, Any]) -> Origin:
    _require(
        isinstance(saved, list) and len(saved) == 3 and isinstance(saved[1], str),
        f"the origin of {name!r} is not one",
    )
    kind, column, key = origin = Origin(*saved)
    _require(
        (kind == "date" and key in DATE_PARTS and name == f"{column}_{key}")
        or (kind == "text" and isinstance(key, str) and column in listed("text", options["text"]))
        or (kind == "vectors" and type(key) is int and key >= 0),
        f"the origin of {name!r} is inconsistent",
    )
    return origin


def _resampled(saved: dict[str, Any], table: pa.Table) -> Resampled:
    picks, names = _field(saved, "picks", list), _field(saved, "names", list)
    _require(
        all(isinstance(own, list) and list(map(type, own)) == [int, str] for own in names)
        and all(isinstance(own, list) and set(map(type, own)) <= {int} for own in picks)
        and len(picks) > 1
        and set().union(*picks) <= dict(names).keys()
        and "frequency" in table.column_names,
        "its half-samples are inconsistent",
    )
    return Resampled(picks, dict(names), _field(saved, "candidates", int))


def _traits(saved: dict[str, Any]) -> Traits:
    def checked(holder: Any, *names: str) -> list[Any]:
        values = {name: _field(holder, name, str, type(None)) for name in names}
        CsvOptions(**values)
        return list(values.values())

    (encoding, decimal), marks = checked(saved, "encoding", "decimal"), _field(saved, "decimal_marks", list)
    _require(all(mark in (".", ",") for mark in marks), "a decimal mark is unknown")
    forms = {
        _field(column, "name", str): ColumnForm(
            _field(column, "type", str), *checked(column, "decimal", "date_order")
        )
        for column in _field(saved, "columns", list)
    }
    return Traits(encoding, frozenset(marks), decimal, forms)


def _options(saved: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in saved.items() if name not in _KEEP_OPTIONS}
    if pairs := _field(saved, "column_bins", list, type(None)):
        is_pair = [
            isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str | int) for pair in pairs
        ]
        _require(all(is_pair), "'column_bins' has the wrong type")
    given["column_bins"] = None if pairs is None else dict(pairs)
    # A file is no part of a selection: its words were saved.
    _require(
        given.get("stop_words") == "english" or not isinstance(given.get("stop_words"), str),
        "'stop_words' is no list",
    )
    groups = SELECTING if "method" in saved else (*SCORING, CLASSES) if "direction" in saved else SCORING
    effective = Options.parse(given, groups, "a selection").effective(groups)
    return effective | {name: saved[name] for name in _KEEP_OPTIONS if name in saved}


def _table(columns: dict[str, Any], rows: list[Any], bins: list[FeatureBins]) -> pa.Table:
    _require(_REQUIRED_COLUMNS.items() <= columns.items(), "its 'columns' lack one that every result has")
    arrays = {}
    for name, kind in columns.items():
        _require(kind in _COLUMN_TYPES, f"the column {name!r} has an unknown type")
        kinds = {"string": (str,), "bool": (bool,), "double": (float, int)}.get(kind, (int,))
        kinds += () if name in _REQUIRED_COLUMNS else (type(None),)
        arrays[name] = pa.array([_field(row, name, *kinds) for row in rows], pa.type_for_alias(kind))
    cuts = [None if own.cuts is None else list(map(float, own.cuts)) for own in bins]
    return pa.table(arrays | {"cuts": pa.array(cuts, pa.list_(pa.float64()))})


def _bins(saved: dict[str, Any]) -> FeatureBins:
    cuts, values, codes = (_field(saved, name, list, type(None)) for name in ("cuts", "values", "codes"))
    rule, missing_code = _field(saved, "rule", str), _field(saved, "missing_code", int)
    is_map = rule in ("categorical", "pooled")
    shape = (cuts is not None, values is not None, codes is not None)
    _require(
        shape == (not is_map and rule != "presence", is_map, is_map), f"a feature's bins do not fit {rule!r}"
    )
    levels = 2
    if cuts is not None:
        _require(all(type(cut) in (int, float) and cut == cut for cut in cuts), "a cut is not a number")
        _require(all(low < high for low, high in pairwise(cuts)), "a feature's cuts do not ascend")
        levels = len(cuts) + 1
    if values is not None:
        kinds = set(map(type, values))
        _require(kinds <= {int, float} or kinds in ({str}, {bool}), "a level map mixes types")
        _require(
            len(set(values)) == len(values) == len(codes), "a level map does not give each value one code"
        )
        _require(
            all(type(code) is int and 0 <= code < len(codes) for code in codes), "a code is out of range"
        )
        levels = max(codes, default=0) + 1
    _require(missing_code in (UNSEEN, levels), "a feature's missing code does not follow its last level")
    return FeatureBins(rule, cuts, values, codes, missing_code)
