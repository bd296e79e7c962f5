"""Files and objects from other tools, read as the plain table that they hold."""

import json
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
from scipy import io, sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.files import list_files
from tests.random_inputs import vectors
from tests.split_data import assert_same

FAULTS = Path(__file__).parent / "cases/faults"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(path):
    return readers.read(list_files(path), Reading()).features


def bits(X, y=None, **options):
    scores = gm.score(X, y, measure="mi", **options)
    return dict(zip(scores.names, scores.values.round(9), strict=True))


@pytest.mark.parametrize("name", ["rows.jsonl", "sheet.xlsx", "dense.arff", "sparse.arff"])
def test_one_telling_column(name):
    pytest.importorskip("python_calamine")
    assert bits(FAULTS / name, "y") == {"a": 1}


def test_orange_rows_of_types_and_flags():
    scores = gm.score(FAULTS / "orange.tab", "kind", measure="mi")
    assert (scores.values.tolist(), scores.table["rows"].to_pylist()) == ([0, 1], [8, 8])
    path = written("a.tab", "x\tname\ty\ncontinuous\tstring\tno yes\n\tmeta\tclass\n1\tal\tno\n2\tbo\tyes\n")
    with pytest.warns(gm.MifsWarning, match="'name' is marked as meta"):
        assert bits(path, "y") == {"x": 1}
    assert len(read(written("letters.tsv", "a\tb\nc\td\nc\tm\nd\tw\n"))) == 3


@pytest.mark.parametrize("target", ["2", "u"])
def test_a_first_row_of_values_is_no_header(target):
    with pytest.raises(gm.InputError, match="--header-row 0"):
        gm.score(FAULTS / "headerless.csv", target)
    assert gm.score(FAULTS / "headerless.csv", 2, header_row=0).table["rows"].to_pylist() == [21, 21]


@pytest.mark.parametrize("limit", [None, 2**16])
def test_columns_aligned_with_spaces(limit):
    assert bits(FAULTS / "aligned.data", "3", header_row=0).keys() == {"0", "1", "2"}
    path = written("a.txt", "  id  name      y\n" + '   1  "a  b"    u \n  22  c         v\n' * 3000)
    assert bits(path, "y", memory_limit=limit) == {"id": 1, "name": 1}
    assert read(path).slice(0, 1).to_pylist() == [{"id": 1, "name": "a  b", "y": "u"}]
    assert read(written("names.csv", "full name\nAl Bo\nCy Do\n")).column_names == ["full name"]
    assert bits([[0], [1]], labels=written("y.txt", "class 1\nclass 2\n")) == {"0": 1}


def test_the_kept_columns_of_a_matrix_market_file_can_be_sliced():
    path = written("a.mtx", "%%MatrixMarket matrix coordinate real general\n4 2 2\n1 2 7\n2 2 7\n")
    kept = gm.select(path, [0, 0, 1, 1], k=1).transform(path)
    assert kept[1:3].toarray().tolist() == [[7], [0]]


def test_integers_with_exponents_in_matrix_market():
    assert read(FAULTS / "integer_header.mtx").toarray().ravel().tolist() == [1, 100_000, 1, 100_000]
    with pytest.raises(gm.InputError, match=r"'1 1 7' is no entry; .* the header says pattern"):
        read(written("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 1 1\n1 1 7\n"))


def test_a_weighted_label_is_read():
    entropy = -0.2 * np.log2(0.2) - 0.8 * np.log2(0.8)
    assert gm.score(FAULTS / "weighted_svmlight.txt", measure="mi").values == pytest.approx([entropy] * 2)


@pytest.mark.parametrize(
    ("key", "values"), [("city", ["A"] * 40), ("age", range(40)), ("code", ["7", "x"] * 20)]
)
def test_partitions_are_read_as_pyarrow_reads_them(key, values):
    pyarrow.parquet.write_to_dataset(pa.table({key: values, "x": range(40)}), "data", [key])
    Path("data/_temporary/0").mkdir(parents=True)
    pyarrow.parquet.write_table(pa.table({"x": [99]}), "data/_temporary/0/part-0.parquet")
    wanted = pyarrow.dataset.dataset("data", partitioning="hive").to_table().sort_by("x")
    assert read("data").sort_by("x") == read("data/*/*.parquet").sort_by("x") == wanted


def test_a_partition_may_lack_a_part():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"x": range(6), "y": list("abaaab")})
    dd.from_pandas(frame, npartitions=3).to_parquet(
        "data", partition_on="y", compute_kwargs={"scheduler": "sync"}
    )
    with pytest.warns(gm.MifsWarning, match="__null_dask_index__' is an unnamed index"):
        assert gm.score("data", "y").table.select(["feature", "rows"]).to_pylist() == [
            {"feature": "x", "rows": 6}
        ]


@pytest.mark.parametrize(
    ("names", "glob"),
    [
        (["train-0.csv", "test-0.csv"], r"d/train\*"),
        (["sms_val.csv", "sms_train.csv"], r"d/sms_train\*"),
        (["test/0.csv", "train/0.csv"], "d/train"),
    ],
)
def test_splits_in_one_folder_are_not_merged(names, glob):
    for name in names:
        written(f"d/{name}", "x,y\n1,a\n2,b\n")
    with pytest.raises(gm.InputError, match=f"holds the splits.*'{glob}'"):
        gm.score("d", "y")
    assert len(read("d/*")) == 4


def test_json_keeps_what_its_rows_hold():
    rows = [
        {
            "n": 1,
            "day": "2024-01-31",
            "user": {"age": 30, "seen": "2024-01-31 10:00:00"},
            "big": 2**70,
            "mix": 1,
        },
        {"mix": "NA", "n": 2.5, "big": 2**70 + 1, "user": {"age": None}},
    ]
    wanted = {
        "n": [1, 2.5],
        "day": ["2024-01-31", None],
        "user.age": [30, None],
        "user.seen": ["2024-01-31 10:00:00", None],
        "big": [str(2**70), str(2**70 + 1)],
        "mix": ["1", "NA"],
    }
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows))
    assert read(written("a.jsonl", lines)).to_pydict() == wanted
    assert read(written("a.json", json.dumps(rows, indent=2))).to_pydict() == wanted
    simple = [{key: value for key, value in row.items() if key not in ("big", "mix")} for row in rows]
    assert read(written("rows.txt", "\n".join(map(json.dumps, simple)))).to_pydict().items() <= wanted.items()
    with pytest.raises(gm.InputError, match=r"b\.jsonl, line 2: "):
        read(written("b.jsonl", '{"a": 1}\n{"a": \n{"a": 2}'))


def test_a_sheet_as_people_fill_it():
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.title, sheet = "empty", book.create_sheet("data")
    header = ["amount", 2024, "code", "day", "price", "flag"]
    first, second = (
        [1 / 3, 7, "007", date(2024, 1, 2), "1,5", True],
        ["n/a", None, 7, datetime(2024, 1, 3, 9), 2, False],
    )
    for row in ["Sales report"], [], header, first, [], second:
        sheet.append([None, *row])
    book.create_sheet("other").append(["x", "y"]), book["other"].append([1, 2])
    book.save("a.xlsx")
    assert read("a.xlsx").to_pydict() == {
        "amount": [1 / 3, None],
        "2024": [7, None],
        "code": ["007", "7"],
        "day": [datetime(2024, 1, 2), datetime(2024, 1, 3, 9)],
        "price": [1.5, 2],
        "flag": [True, False],
    }
    with pytest.warns(gm.MifsWarning, match="'data' was read; name another with sheet="):
        gm.score("a.xlsx", "flag")
    assert gm.score("a.xlsx", "y", sheet="other").names == ["x"]


ARFF = """% A comment
@RELATION 'the weather'
@ATTRIBUTE 'wind speed' REAL % knots
@attribute sky {'very sunny', "it's wet",1}
@attribute note string
@attribute day date "dd/MM/yyyy"
@data
"""


def test_arff_dense_and_sparse():
    dense = (
        "1.5, 'very sunny', 'a, \\'b\\' 5%', 01/02/2024\n% skipped\n\n?,\"it's wet\",'?',03/02/2024\n0,1,?,?"
    )
    assert read(written("a.arff", ARFF + dense)).to_pydict() == {
        "wind speed": [1.5, None, 0],
        "sky": ["very sunny", "it's wet", "1"],
        "note": ["a, 'b' 5%", "?", None],
        "day": ["01/02/2024", "03/02/2024", None],
    }
    kept = gm.score("a.arff", [0, 1, 1], drop="note").keep(k="all")
    assert kept.transform("a.arff")["day_month"].to_pylist() == [2, 2, None]
    path = written("b.arff", ARFF + "{0 2, 2 'x y'}\n{}\n{0 ?,1 1}\n")
    found = gm.score(path, "sky", drop="day", measure="mi").keep(k="all").transform(path)
    assert found.select(["wind speed", "note"]).to_pydict() == {
        "wind speed": [2, 0, None],
        "note": ["x y", "", ""],
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1,a,?\n1,1,a", "line 9: 3 values where 4"),
        ("1,1,a,?\nfast,1,a,?", "line 9: 'fast' is not a number"),
        ("1,foggy,a,?", "line 8: 'foggy' is not among the values of 'sky'"),
        ("{0 1}\n{1 1, 0 1}", "line 9: the indices must ascend"),
        ("{0 1}\n{4 1}", "line 9: the indices must ascend, from 0 to 3"),
        ("{0 1}, {0.5}", "line 8: not a sparse row"),
    ],
)
def test_a_bad_arff_row_is_named(rows, message):
    with pytest.raises(gm.InputError, match=message):
        read(written("a.arff", ARFF + rows))


def test_spark_vectors():
    assert bits(FAULTS / "spark_vector.parquet", "label") == {"features[0]": 1, "features[1]": 0}
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.5, (200, 9)) * 1.0, rng.integers(0, 2, 200)
    pyarrow.parquet.write_table(pa.table({"v": vectors(X, rng), "y": y}), "a.parquet")
    np.testing.assert_array_equal(gm.score("a.parquet", "y").values, gm.score(X, y).values)
    gm.select("a.parquet", "y", k=3).save("kept.json")
    kept = gm.load("kept.json")
    np.testing.assert_array_equal(kept.transform("a.parquet").toarray(), X[:, kept.indices])
    with pytest.raises(gm.InputError, match="8 columns, but the selection was made on 9"):
        kept.transform(pa.table({"v": vectors(X[:, 1:], rng)}))


@pytest.mark.xdist_group("hugging face")
def test_hugging_face_data_sets():
    datasets = pytest.importorskip("datasets")
    names = datasets.ClassLabel(names=["neg", "pos", "unused"])
    features = datasets.Features(
        {"text": datasets.Value("string"), "label": names, "tags": datasets.Sequence(names)}
    )
    rows = {
        "text": ["bad film", "good film", "skip me"] * 9,
        "label": [0, 1, 0] * 9,
        "tags": [[0], [0, 1], []] * 9,
    }
    data = datasets.Dataset.from_dict(rows, features).select([row for row in range(27) if row % 3 < 2][::-1])
    datasets.DatasetDict(train=data).save_to_disk("saved")
    data.to_parquet("a.parquet")
    for source in data, "saved/train", "a.parquet":
        by_class = gm.score_classes(source, "label", text="text", drop="tags")
        assert {label: own.keep().names for label, own in by_class.items()} == {
            "neg": ["bad"],
            "pos": ["good"],
        }
        assert list(gm.score_classes(source, "tags", text="text", drop="label")) == ["neg", "pos"]
    assert gm.score(data, data["label"], drop=["tags", "label"]).keep().transform(data)[0] == {
        "text": "good film"
    }
    for splits in datasets.DatasetDict(train=data), "saved":
        with pytest.raises(gm.InputError, match=r"splits; .* one, such as .*train"):
            gm.score(splits, "label")


def test_features_in_rows(capsys):
    assert bits(FAULTS / "genes_in_rows.csv", "Response", transpose=True) == {"G1": 1}
    tenx = [str(FAULTS / "tenx/matrix.mtx"), "--transpose", f"--labels={FAULTS / 'tenx_labels.txt'}"]
    assert main(["score", *tenx, f"--names={FAULTS / 'tenx/features.tsv'}", "-k=1", "-o", "kept.json"]) == 0
    assert main(["apply", "kept.json", tenx[0]]) == 0
    assert capsys.readouterr().out.split() == ['"G1"', "2", "1", "0", "0"]


def test_any_input_transposed_scores_as_it_does_upright():
    rng = np.random.default_rng(0)
    X, y, names = rng.normal(size=(40, 5)).round(3), rng.choice(["a", "b"], 40), list("pqrst")
    wanted, frame = gm.score(X, y, names=names).table, pd.DataFrame(X.T, names)
    pd.concat([frame, pd.DataFrame([y], ["y"])]).to_csv("a.csv", sep=";")
    io.savemat("a.mat", {"X": sparse.csc_array(X.T), "Y": y == "a"})
    assert gm.score("a.csv", "y", transpose=True).table == wanted
    assert gm.score(frame.reset_index(), y, transpose=True).table == wanted
    assert (
        gm.score(X.T, y, transpose=True, names=written("names.txt", "gene\np\nq\nr\ns\nt\n")).table == wanted
    )
    assert gm.score("a.mat", transpose=True).table["score"] == wanted["score"]


@pytest.mark.parametrize("limit", [None, 2**16])
def test_corpora(limit):
    rows = [("ham", "see you\nat lunch"), ("ham", "at 1,5 see"), ("spam", "win cash"), ("spam", "win é")]
    for number, (label, text) in enumerate(rows):
        written(f"mail/{label}/{number}.txt", text)
    written("mail/README", "not a document")
    written("mail.txt", "".join(f"__label__{label} {' '.join(text.split())}\n\n" for label, text in rows))
    wanted = gm.score({"text": [text for _, text in rows]}, [label for label, _ in rows], text="text")
    assert_same(gm.score("mail", memory_limit=limit), wanted)
    assert gm.score("mail.txt", memory_limit=limit).table == wanted.table
    tagged = written("tags.txt", "__label__a __label__b one\n__label__b two\n")
    assert list(gm.score_classes(tagged, memory_limit=limit)) == ["a", "b"]


@pytest.mark.parametrize("limit", [[], ["--memory-limit=64KiB"]], ids=str)
def test_apply_takes_one_document_a_line(capsys, limit):
    gm.score({"body": ["win", "see"]}, [0, 1], text="body").keep(k=2).save("kept.json")
    assert main(["apply", "kept.json", written("new.txt", 'see, "you\n\nwin; 1,2\n' * 3000), *limit]) == 0
    assert capsys.readouterr().out.split() == ['"see","win"', *["1,0", "0,0", "0,1"] * 3000]
    assert gm.load("kept.json").transform(written("table.txt", "id\tbody\n1\twin\n")).shape == (1, 2)


def test_columns_named_by_numbers():
    frame = pd.DataFrame([[0, 5, 1], [1, 5, 2]] * 9)
    assert gm.select(frame, 0, k=1).names == ["2"]
    assert bits(frame, np.int64(0), drop=[1]) == {"2": 1}


def test_results_as_frames():
    scores = gm.score({"a": [0, 0], "b": [0, 1]}, [0, 1], measure="mi")
    assert scores.to_pandas()[["feature", "score"]].to_numpy().tolist() == [["b", 1], ["a", 0]]
    assert scores.keep().to_pandas().feature.tolist() == ["b"]


@pytest.mark.parametrize(
    ("text", "options", "last"),
    [
        ("2,5", {}, 2.5),
        ("2,5", {"decimal": ","}, 2.5),
        ("none here", {"decimal": ",", "na_values": ["none here"]}, None),
    ],
)
def test_a_sheets_numbers_are_not_read_again_with_the_mark_of_its_text(text, options, last):
    pd.DataFrame({"x": [1.234, -2.5, 3, text] * 10, "y": [0, 1] * 20}).to_excel("a.xlsx", index=False)
    kept = gm.select("a.xlsx", "y", k=1, include=["x"], **options).transform("a.xlsx")
    assert kept["x"].to_pylist()[:4] == [1.234, -2.5, 3, last]


def test_formulas_without_values_are_noted():
    pd.DataFrame({"x": [1, 2] * 4, "f": "=A2", "y": [0, 1] * 4}).to_excel("a.xlsx", index=False)
    with pytest.warns(gm.MifsWarning, match="no values in 'f'"):
        gm.score("a.xlsx", "y")


def test_a_decimal_comma_holds_for_the_text_of_a_frame():
    frame = pd.DataFrame({"x": ["1,234", "3,100"] * 20, "y": [0, 1] * 20})
    frame.to_csv("a.csv", index=False)
    for X in frame, "a.csv":
        assert gm.select(X, "y", k=1, decimal=",").transform(frame, codes=True).x.tolist()[:2] == [0, 1]


@pytest.fixture
def genes():
    values = np.random.default_rng(0).integers(0, 3, (4, 40))
    return pd.DataFrame(values, pd.Index(list("abcd"), name="gene"), [f"s{number}" for number in range(40)])


def test_an_index_names_the_features_of_a_transposed_frame(genes):
    genes.to_parquet("g.parquet")
    for X in genes, "g.parquet":
        picked = gm.select(X, genes.loc["b"].to_numpy() > 0, transpose=True, k=1, include=["b"])
        assert picked.transform(genes.iloc[::-1])["b"].tolist() == genes.loc["b"].tolist()


def test_labels_that_name_the_samples_must_be_in_their_order(genes):
    genes.to_csv("g.csv")
    (labels := (genes.loc["b"] > 0).rename("class")).to_csv("y.csv")
    assert gm.score("g.csv", transpose=True, labels="y.csv").keep(k=1).names == ["b"]
    labels.sort_values().to_csv("y.csv")
    with pytest.raises(gm.InputError, match="another order"):
        gm.score("g.csv", transpose=True, labels="y.csv")


def test_row_numbers_are_not_names(genes):
    pd.Series(genes.index).to_csv("names.csv")
    assert list(gm.score(genes.to_numpy().T, np.arange(40) % 2, names="names.csv").names) == list("abcd")


@pytest.mark.parametrize(("encoding", "options"), [("utf-16", {}), ("cp1252", {"encoding": "cp1252"})])
def test_json_in_another_encoding(encoding, options):
    written("a.jsonl", ('{"café": 1, "y": 0}\n{"café": 2, "y": 1}\n' * 4).encode(encoding))
    assert list(gm.score("a.jsonl", "y", **options).names) == ["café"]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_that_is_not_rows_names_the_mend(orient):
    pd.DataFrame({"x": [1, 2], "y": [0, 1]}).to_json("a.json", orient=orient)
    with pytest.raises(gm.InputError, match="orient='records'"):
        gm.score("a.json", "y")


@pytest.mark.parametrize("form", ["{}", "[{}]"])
def test_json_keys_that_collide_are_refused(form):
    with pytest.raises(gm.InputError, match="both as a key and as a nested one"):
        read(written("a.json", form.format('{"a.b": 1, "a": {"b": 2}}')))


@pytest.mark.parametrize("cells", [["1.10", "1.1"], ["12E3", "7"], ["1234567890.123456789", "2.5"]])
def test_what_a_float_would_lose_is_carried_as_written(cells):
    written("a.csv", f"x,y,id\n1,0,{cells[0]}\n2,1,{cells[1]}\n")
    gm.score("a.csv", "y", drop=["id"]).keep(k=1).save("s.json")
    assert main(["apply", "s.json", "a.csv", "--keep", "id", "-o", "out.parquet"]) == 0
    assert read("out.parquet")["id"].to_pylist() == cells


@pytest.mark.parametrize(
    ("content", "sizes"),
    [
        ("a size\nthe name\nsend a photo, text, or video\nname, size, label\n", [1, 0, 0, 1]),
        ("a size\ntext\nname\n", [1, 0, 0]),
        ("Hello, text, and size\nname\n", [1, 0]),
        ("id, text\n1, size\n2, name\n", [1, 0]),
        ("id,text\n1,size\n2,name\n", [1, 0]),
        ("text\nsize\nname\n", [1, 0]),
    ],
)
def test_prose_is_not_taken_for_a_header(content, sizes):
    picked = gm.select({"text": ["size", "other"] * 9}, [0, 1] * 9, text="text", k=1, include=["size"])
    assert picked.transform(written("a.txt", content)).toarray().ravel().tolist() == sizes


def test_class_folders_with_a_control_character_and_a_named_target():
    written("d/a/1.txt", "month\x04Feb"), written("d/b/1.txt", "year")
    assert list(gm.score("d", "label").names) == ["feb", "month", "year"]


def test_any_space_ends_a_fasttext_label():
    assert read(written("a.txt", "__label__a\u00a0__label__b\u00a0one two\n")).to_pylist() == [
        {"text": "one two", "label": "a b"}
    ]
