"""A saved selection loads as it was, and a damaged one is refused with the reason."""

import copy
import json
import math
import os
import random
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import gpu_mifs as gm
from gpu_mifs.results.saved import _checksum

ROWS = 60
Y = [row % 3 for row in range(ROWS)]
TABLE = pa.table({
    "amount": [[-math.inf, math.inf, None, row / 7, 5e-324][row % 5] for row in range(ROWS)],
    "huge": pa.array([2**64 - 1 - row % 4 for row in range(ROWS)], pa.uint64()),
    "größe\n": [["inf", "", "nan", None][row % 4] for row in range(ROWS)],
    "id": [str(row) if row < 25 else "common" for row in range(ROWS)],
    "flag": [row % 6 == 0 for row in range(ROWS)],
    "float": [float(row % 2) for row in range(ROWS)],
    "when": [date(2000 + row % 3, 1 + row % 12, 1) for row in range(ROWS)],
    "empty": pa.nulls(ROWS, pa.float64()),
})  # fmt: skip
MATRIX = np.arange(ROWS * 4).reshape(ROWS, 4) % [2, 3, 7, 50]
DOCUMENTS = pa.table({"body": [f"word{label} and word{row % 5}" for row, label in enumerate(Y)]})


def assert_round_trip(selection, data, path):
    selection.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)  # JSON has no NaN or Infinity
    loaded = gm.load(path)
    assert loaded.table == selection.table
    assert loaded.indices.tolist() == selection.indices.tolist()
    assert loaded.options == selection.options
    assert repr(loaded) == repr(selection)
    for codes in (False, True):
        found, wanted = loaded.transform(data, codes=codes), selection.transform(data, codes=codes)
        if isinstance(wanted, pa.Table):
            assert found == wanted
        else:
            assert found.shape == wanted.shape
            assert (found != wanted).sum() == 0
    saved = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (TABLE, {}),
        (TABLE, {"bins": "categorical", "alpha": math.inf, "side": "feature"}),
        (TABLE, {"bins": "width:3", "missing": "pairwise", "measure": "gain_ratio"}),
        (TABLE, {"bins": "presence", "column_bins": {"amount": "quantile:9", 1: "width"}}),
        (TABLE, {"date_parts": ["weekday"], "bins": "width:300"}),
        (MATRIX, {}),
        (MATRIX, {"names": list("abcd"), "bins": "presence"}),
        (DOCUMENTS, {"text": "body", "ngrams": 2, "min_df": 2}),
    ],
)
@pytest.mark.parametrize("rule", [{"k": "all"}, {"threshold": math.inf}], ids=["all", "none"])
def test_a_selection_loads_as_it_was_saved(tmp_path, data, options, rule):
    assert_round_trip(gm.score(data, Y, **options).keep(**rule), data, tmp_path / "kept.json")


@pytest.mark.parametrize("labels", [[True, False], [0.5, math.inf], ["a", "b"], [2**63, 2**63 + 1]], ids=str)
def test_classes_of_any_type_are_saved(tmp_path, labels):
    y = np.array(labels)[MATRIX[:, 3] % 4 // 2]
    scores = gm.score(MATRIX, y, bins="presence", target_bins="categorical")
    assert_round_trip(scores.keep(k="all"), MATRIX, tmp_path / "kept.json")


def test_a_selection_from_several_tables(tmp_path):
    tables = [TABLE.select(own).append_column("y", pa.array(Y)) for own in ([0, 1, 2], [2, 4, 6])]
    assert_round_trip(gm.score_tables(tables, "y").keep(k="all"), TABLE, tmp_path / "kept.json")


@pytest.fixture
def path(tmp_path):
    gm.score(TABLE, Y, column_bins={"float": "presence"}).keep(k="all").save(tmp_path / "kept.json")
    return tmp_path / "kept.json"


def test_a_reformatted_file_still_loads(path):
    wanted = gm.load(path).table
    path.write_text(json.dumps(json.loads(path.read_text()), ensure_ascii=False), "utf-8-sig")
    assert gm.load(path).table == wanted


def test_a_file_with_sorted_keys_still_loads(path):
    wanted = gm.load(path).table
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert gm.load(path).table.select(wanted.column_names) == wanted


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(gm.MifsError, match="No space left"):
        gm.score(MATRIX, Y).keep().save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def encoding(document, name):
    return next(row["encoding"] for row in document["features"] if row["feature"] == name)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda d: d.update(version=3), "version 3"),
        (lambda d: d.pop("format"), "not written by"),
        (lambda d: d.pop("features"), "'features' is missing"),
        (lambda d: d["features"].append(d["features"][0]), "stands twice"),
        (lambda d: d["features"][0].update(index=99), "index lies outside"),
        (lambda d: d["features"][0].update(score="high"), "'score' has the wrong type"),
        (lambda d: d["features"][0].update(score=0.125), "changed after saving"),
        (lambda d: d["options"].update(alpha=0), "alpha must be above 0"),
        (lambda d: encoding(d, "amount")["cuts"].reverse(), "do not ascend"),
        (lambda d: encoding(d, "id")["codes"].pop(), "each value one code"),
        (lambda d: encoding(d, "id").update(missing_code=0), "missing code"),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_reason(path, damage, reason):
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(gm.InputError, match=f"kept.json is not a usable selection: .*{reason}"):
        gm.load(path)


@pytest.mark.parametrize("content", [b"", b"null", b"\xff\xfe\x00", b"[" * 100_000, b"9" * 5000], ids=len)
def test_a_file_that_is_no_selection_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(gm.InputError, match="not a usable selection"):
        gm.load(path)


def test_damaged_bytes_are_refused_or_change_nothing(path):
    rng, content, wanted = random.Random(0), path.read_bytes(), gm.load(path)
    refused = 0
    for _ in range(300):
        at = rng.randrange(len(content))
        tail = rng.choice([b"", content[at + 1 :], content[at + rng.randrange(50) :]])
        path.write_bytes(content[:at] + rng.choice([b"", b"7", b"-", b'"', rng.randbytes(1)]) + tail)
        try:
            loaded = gm.load(path)
        except gm.InputError as error:
            assert "\n" not in str(error)
            refused += 1
        else:
            assert (loaded.table, loaded.kept.bins) == (wanted.table, wanted.kept.bins)
    assert refused > 200


ODD_VALUES = [
    None, True, -1, 0, 2**31, 2**70, 10**400, 0.5, 1e308, "", "text", "presence", "\ud800", [], [[]], [None],
    [1, "year"], {}, {"float": "nan"}, {"float": "-inf"}, {"float": []},
]  # fmt: skip


def places(holder, trail=()):
    keys = holder if isinstance(holder, dict) else range(len(holder))[:4] if isinstance(holder, list) else ()
    for key in keys:
        yield (*trail, key)
        yield from places(holder[key], (*trail, key))


def test_any_edit_with_a_matching_checksum_is_refused_or_usable(path):
    """As when another program writes the file: the checks of content must stand without the checksum."""
    rng, original, outcomes = random.Random(1), json.loads(path.read_text()), set()
    for *trail, last in list(places(original)) * 4:
        holder = document = copy.deepcopy(original)
        for key in trail:
            holder = holder[key]
        if rng.random() < 0.1:
            del holder[last]
        else:
            holder[last] = rng.choice(ODD_VALUES)
        path.write_text(json.dumps(document | {"checksum": _checksum(document)}))
        try:
            loaded = gm.load(path)
            assert loaded.transform(TABLE, codes=True).shape == (ROWS, len(loaded))
            assert repr(loaded).startswith(f"{len(loaded)} of ")
            outcomes.add("used")
        except gm.InputError as error:
            assert "\n" not in str(error)
            outcomes.add("refused")
    assert outcomes == {"used", "refused"}


@pytest.mark.parametrize("name", ["picks", "tested", "words"])
def test_a_selection_in_version_1_opens_whole_and_transforms_as_it_did(name):
    """The files, and what they gave, are from the release that introduced that version."""
    folder = Path(__file__).parent / "cases/saved"
    wanted, saved = (
        json.loads((folder / file).read_text()) for file in ("transformed.txt", f"version1_{name}.json")
    )
    selection = gm.load(folder / f"version1_{name}.json")
    rows = [{key: row[key] for key in saved["columns"]} for row in saved["features"]]
    assert selection.table.drop_columns("cuts").to_pylist() == rows
    assert json.loads(json.dumps(selection.options)).items() >= saved["options"].items()
    assert selection.options["measure"] == "mi"
    found = selection.transform(pa.table(wanted["new"]), codes=True)
    assert (found.toarray().tolist() if name == "words" else found.to_pydict()) == wanted[name]
