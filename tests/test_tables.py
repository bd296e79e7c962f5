"""Tables with columns of every type, dates, targets, and several tables at once."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest

import gpu_mifs as gm
from tests import reference
from tests.optional import pl
from tests.split_data import EXPECTS_NOTES

pytestmark = EXPECTS_NOTES

ROWS = 400
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, ROWS).tolist()
NUMBERS = [None if RNG.random() < 0.1 else int(RNG.integers(0, 60)) + 9 * label for label in Y]
PARTS = ("year", "month", "day", "weekday", "hour")


def each(convert, values=NUMBERS):
    return [None if value is None else convert(value) for value in values]


WORDS = each(lambda number: f"w{number}")
NUMBER_COLUMNS = {
    "int16": pa.array(NUMBERS, pa.int16()),
    "float16": pa.array(np.array(NUMBERS, float).astype(np.float16)),
    "null and NaN": pa.array([np.nan if n is None and row % 2 else n for row, n in enumerate(NUMBERS)]),
    "decimal": pa.array(each(lambda number: Decimal(number) / 100), pa.decimal128(9, 2)),
    "large whole decimal": pa.array(each(lambda number: Decimal(2**62 + number)), pa.decimal128(20, 0)),
    "duration": pa.array(each(lambda number: timedelta(minutes=number - 30))),
    "time": pa.array(each(lambda number: time(number // 60, number % 60))),
    "time32": pa.array(NUMBERS, pa.int32()).cast(pa.time32("s")),
    "run ends": pa.RunEndEncodedArray.from_arrays(np.arange(1, ROWS + 1), pa.array(NUMBERS)),
    "pandas duration": pd.Series(each(lambda number: timedelta(days=number))),
    "pandas objects": pd.Series(NUMBERS, dtype=object),
    "pandas sparse": pd.Series(NUMBERS, dtype=pd.SparseDtype(float)),
    "list past int64": each(lambda number: 2**63 + number),
}
if pl:
    NUMBER_COLUMNS |= {
        "polars": pl.Series(NUMBERS, dtype=pl.UInt16),
        "polars Int128": pl.Series(NUMBERS, dtype=pl.Int128),
    }
CATEGORY_COLUMNS = {
    "string": pa.array(WORDS),
    "large string": pa.array(WORDS, pa.large_string()),
    "string view": pa.array(WORDS, pa.string_view()),
    "binary": pa.array(each(lambda number: bytes([255, number]))),
    "dictionary of numbers": pa.array(NUMBERS).dictionary_encode(),
    "dictionary that holds null": pa.array(WORDS).dictionary_encode("encode"),
    "dictionary of dates": pa.array(
        each(lambda number: date.fromordinal(730_000 + number))
    ).dictionary_encode(),
    "two dictionaries": pa.chunked_array(
        [pa.array(own).dictionary_encode() for own in (WORDS[:99], WORDS[99:])]
    ),
    "pandas text": pd.Series(WORDS),
    "pandas objects": pd.Series([np.nan if word is None else word for word in WORDS], dtype=object),
    "pandas unused levels": pd.Series(pd.Categorical(WORDS, [f"w{number}" for number in range(300)])),
    "pandas intervals": pd.cut(pd.Series(NUMBERS), np.arange(-1, 99)),
}
if pl:
    CATEGORY_COLUMNS |= {
        "polars objects": pl.Series(WORDS, dtype=pl.Object),
        "polars text": pl.Series(WORDS),
        "polars categorical": pl.Series(WORDS, dtype=pl.Categorical),
        "polars enum": pl.Series(WORDS, dtype=pl.Enum([f"w{number}" for number in range(99)])),
    }


def table_of(column):
    if isinstance(column, pd.Series | pl.Series):
        return (pd if isinstance(column, pd.Series) else pl).DataFrame({"x": column, "y": Y})
    return {"x": column, "y": Y} if isinstance(column, list) else pa.table({"x": column, "y": Y})


def check_column(column, values, spec):
    table = table_of(column)
    is_empty = values.count(None) == len(values)
    for missing in ("pairwise", "level") if is_empty else ("complete", "pairwise", "level"):
        scores = gm.score(table, "y", bins=spec, missing=missing, backend="numpy")
        reference.assert_matches(scores, reference.scored([values], Y, spec, missing))
    codes = np.asarray(scores.keep(k=1).transform(table, codes=True)["x"])
    assert codes.min() >= 0
    assert reference.partition(codes.tolist()) == reference.partition(reference.levels(values, spec, list(Y)))


@pytest.mark.parametrize("kind", NUMBER_COLUMNS)
def test_numbers_of_every_type_are_binned(kind):
    for spec in ("auto", "categorical"):
        check_column(NUMBER_COLUMNS[kind], NUMBERS, spec)


@pytest.mark.parametrize("kind", CATEGORY_COLUMNS)
def test_categories_of_every_type_are_pooled_only_under_auto(kind):
    for spec in ("auto", "quantile:3"):
        check_column(CATEGORY_COLUMNS[kind], WORDS, spec)


@pytest.mark.parametrize("values", [each(lambda number: number > 30), [None] * ROWS], ids=["flags", "empty"])
def test_flags_and_empty_columns(values):
    for column in (pa.array(values), pd.Series(values), pl.Series(values)):
        check_column(column, values, "auto")


@pytest.mark.parametrize(("levels", "rows_each", "wanted"), [(20, 4, 20), (21, 4, 1), (21, 5, 21)])
def test_pooling_starts_above_20_levels_and_below_5_rows(levels, rows_each, wanted):
    words = [f"w{level}" for level in range(levels)] * rows_each
    assert gm.score({"x": words}, np.arange(len(words)) % 2).table["levels"].to_pylist() == [wanted]


@pytest.mark.parametrize(
    "kind",
    [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("ns", "Asia/Kolkata"),
     pa.timestamp("ms", "America/New_York")],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize("hours", [17, 9001])
def test_dates_become_parts_in_their_own_zone(kind, hours):
    moments = each(lambda number: datetime(1969, 12, 1, tzinfo=UTC) + timedelta(hours=hours * (number - 20)))
    local = each(lambda moment: moment.astimezone(ZoneInfo(getattr(kind, "tz", None) or "UTC")), moments)
    if pa.types.is_date(kind):
        moments, local = each(datetime.date, moments), each(lambda moment: moment.replace(hour=0), local)
    wanted = {
        f"d_{part}": each(datetime.weekday if part == "weekday" else lambda d, p=part: getattr(d, p), local)
        for part in PARTS
    }
    table = pa.table({"d": pa.array(moments, kind), "x": NUMBERS})
    scores = gm.score(table, Y, date_parts=PARTS, bins="categorical", backend="numpy")
    assert scores.names == ["x", *wanted]
    reference.assert_matches(scores, reference.scored([NUMBERS, *wanted.values()], Y, "categorical"))
    assert scores.keep(k="all").transform(table).to_pydict() == {"x": NUMBERS} | wanted


def test_each_month_is_a_level_under_auto():
    days = pd.DataFrame({"d": pd.date_range("2020-01-01", periods=ROWS)})
    levels = {row["feature"]: row["levels"] for row in gm.score(days, Y).table.to_pylist()}
    assert levels == {"d_year": 2, "d_month": 12, "d_day": 4}


def test_a_timestamp_as_target_is_its_day():
    hours = pd.Series(pd.date_range("2020-01-01", periods=48, freq="h", tz="Asia/Tokyo"))
    assert gm.score({"x": np.arange(48) // 24}, hours, measure="symmetric_uncertainty").values.tolist() == [1]


@pytest.mark.parametrize(("alone", "refused"), [(3, False), (4, True)])
def test_whole_numbers_are_classes_unless_many_stand_alone(alone, refused):
    y = np.r_[np.arange(30), np.arange(30 - alone)]
    if refused:
        with pytest.raises(gm.InputError, match="target_bins"):
            gm.score(y[:, None], y)
    scores = gm.score(
        y[:, None], y, measure="mi", bins="categorical", target_bins="categorical" if refused else "auto"
    )
    assert scores.values[0] == pytest.approx(reference.entropy(y.tolist()), abs=1e-12)


def mixed_table():
    rng = np.random.default_rng(1)
    return pa.table({
        "count": rng.permutation(NUMBERS).tolist(),
        "word": WORDS,
        "y": [None if row % 50 == 0 else "abc"[label] for row, label in enumerate(Y)],
        "when": each(lambda n: date.fromordinal(730_000 + 11 * n), rng.permutation(NUMBERS).tolist()),
        "amount": rng.normal(Y),
        "flag": rng.random(ROWS) < 0.3,
    })  # fmt: skip


def test_complete_equals_dropping_incomplete_rows(backend):
    table = mixed_table()
    scores = gm.score(table, "y", missing="complete", backend=backend)
    wanted = gm.score(table.drop_null(), "y", backend="numpy")
    np.testing.assert_allclose(scores.values, wanted.values, rtol=0, atol=1e-12)
    assert scores.table.drop_columns(["score", "entropy", "chance"]) == wanted.table.drop_columns(
        ["score", "entropy", "chance"]
    )
    assert scores.rows_left_out == ROWS - len(table.drop_null())


def test_frames_and_files_score_as_their_arrow_table(backend, tmp_path):
    table = mixed_table()
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    pyarrow.feather.write_feather(table, tmp_path / "t.feather")
    table.to_pandas().to_csv(tmp_path / "t.csv", index=False)
    wanted = gm.score(table, "y", backend="numpy")
    assert wanted.names == ["count", "word", "amount", "flag", "when_year", "when_month", "when_day"]
    for data in (
        table.to_pandas(),
        *([pl.DataFrame(table)] if pl else []),
        table.to_reader(),
        *tmp_path.iterdir(),
    ):
        scores = gm.score(data, "y", backend=backend)
        assert scores.names == wanted.names
        np.testing.assert_allclose(scores.values, wanted.values, rtol=0, atol=1e-12)


def test_an_index_counts_features_without_the_target_and_with_date_parts():
    scores = gm.score(mixed_table(), "y", column_bins={2: "width:3", 5: "quantile:2"})
    rules = {row["feature"]: row["bins"] for row in scores.table.to_pylist()}
    assert (rules["amount"], rules["when_month"]) == ("width:3", "quantile:2")


def test_a_repeated_feature_keeps_its_best_score():
    y, noise, empty = [0, 0, 1, 1], [0, 1, 0, 1], [None] * 4
    first = {"better": noise, "tied": y, "empty": empty, "never": empty, "y": y}
    second = {"y": list("aabb"), "own": [0, 1, 1, 1], "empty": noise, "tied": y, "better": y, "never": empty}
    scores = gm.score_tables([first, second], "y", measure="mi", missing="pairwise")
    assert [(row["feature"], row["origin"]) for row in scores.table.to_pylist()] == [
        ("better", "table_2"), ("tied", "table_1"), ("own", "table_2"), ("empty", "table_2"),
        ("never", "table_1"),
    ]  # fmt: skip
    assert scores.collisions["feature"].to_pylist() == np.repeat(list(first)[:4], 2).tolist()
    assert scores.collisions["won"].to_pylist() == [False, True, True, False, False, True, True, False]
    assert scores.keep().transform(pa.table(second)).column_names == ["better", "tied", "own"]


def test_tables_with_different_options_and_kinds_of_feature():
    tables = {"dated": mixed_table(), "plain": {"z": [0, 0, 3, 4], "y": [5, 5, 6, 6]}}
    scores = gm.score_tables(tables, "y", column_bins={"z": "presence"}, alpha=2)
    best = scores.table.to_pylist()[0]
    assert (best["feature"], best["present"], str(best["top_class"])) == ("z", 2, "6")
    assert best["score"] == pytest.approx(1, abs=1e-12)
    assert len(scores.collisions) == 0
    np.testing.assert_array_equal(scores.values[:-1], gm.score(tables["dated"], "y", alpha=2).values)


def test_a_target_in_another_index_order_is_refused():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 0, 1, 1]})
    shuffled = frame.y.iloc[[0, 2, 1, 3]]
    with pytest.raises(gm.InputError, match="same index in different orders"):
        gm.score(frame[["x"]], shuffled)
    assert gm.score(frame[["x"]], shuffled.loc[frame.index], measure="mi").values.tolist() == [1]
    assert gm.score(frame[["x"]], frame.y.set_axis([7, 8, 9, 10]), measure="mi").values.tolist() == [1]


def test_options_for_csv_files_are_not_silently_ignored():
    with pytest.raises(gm.OptionError, match="delimiter is for reading CSV files"):
        gm.score({"x": [0, 1], "y": [0, 1]}, "y", delimiter=";")
    with pytest.raises(gm.OptionError, match="decimal is for the text in a table"):
        gm.score(np.eye(2), [0, 1], decimal=",")
    with pytest.raises(gm.OptionError, match="'x' holds int64; use column_bins"):
        gm.score({"x": [0, 1], "y": [0, 1]}, "y", categories=["x"])


def test_a_date_column_is_excluded_whole_and_may_come_back_as_text():
    frame = pd.DataFrame({"when": pd.to_datetime(["2020-01-01", "2021-02-02"]), "x": [0, 1], "y": [0, 1]})
    assert gm.select(pd.concat([frame, frame]), "y", exclude="when").names == ["x"]
    kept = gm.score(frame, "y", drop="x").keep(k=1)
    assert kept.transform(pd.DataFrame({"when": ["2024-05-06"]})).to_dict("list") == {"when_year": [2024]}
