import bz2
import gzip
import lzma
import random
import re

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from gpu_mifs.errors import InputError
from gpu_mifs.inputs import svmlight
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.files import Files


@pytest.fixture
def read(tmp_path):
    def read(*contents, suffix=".svm"):
        paths = [tmp_path / f"part-{index}{suffix}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return svmlight.read(Files(paths, "svmlight", tmp_path), Reading())

    return read


@pytest.mark.parametrize("block_bytes", [50, 2**19])
def test_values_equal_scikit_learn_bit_for_bit(read, tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(svmlight, "_BLOCK_BYTES", block_bytes)
    rng = random.Random(0)
    lines = []
    for _ in range(200):
        ids = sorted(rng.sample(range(300), rng.randrange(12)))
        values = [rng.choice([rng.randrange(9), rng.gauss() * 10.0 ** rng.randint(-320, 300)]) for _ in ids]
        lines.append(" ".join([str(rng.randint(-1, 3)), *map("{}:{}".format, ids, values)]))
    data = read("\n".join(lines).encode())
    matrix, labels = load_svmlight_file(tmp_path / "part-0.svm", zero_based=True)
    used = np.unique(matrix.indices)
    assert list(data.names) == [str(id) for id in used]
    assert np.array_equal(data.features.toarray(), matrix[:, used].toarray())
    assert np.array_equal(data.target, labels)
    assert data.features.indices.dtype == data.features.indptr.dtype == np.int32


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_every_spelling(read, line_end):
    lines = [
        b"\xef\xbb\xbf# caf\xe9 1:2",
        b"+1 qid:3 7:+2 1:.5 # 9:9",
        b"",
        b"-1",
        b" \t",
        b"  2.0\tqid:a7\t3:1E2  07:-4. ",
        b"1 qid:4#",
    ]
    data = read(line_end.join(lines))
    assert list(data.names) == ["1", "3", "7"]
    assert data.features.toarray().tolist() == [[0.5, 0, 2], [0, 0, 0], [0, 100, -4], [0, 0, 0]]
    assert data.features.indices.tolist() == [0, 2, 1, 2]
    assert data.target.tolist() == [1, -1, 2, 1]
    assert data.target.dtype == np.int64


def test_shards_share_names_and_hashed_ids_take_no_room(read):
    data = read(b"0.5 4294967295:1 5:2\n", b"", b"1 0:3 5:4\n")
    assert (len(data.names), data.names[-1], list(data.names[:2])) == (3, "4294967295", ["0", "5"])
    assert data.features.toarray().tolist() == [[0, 2, 1], [3, 4, 0]]
    assert data.target.tolist() == [0.5, 1]


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed(read, suffix, module):
    packed = module.compress(b"1 2:3\n" * 100)
    assert read(packed + packed, suffix=suffix).features.sum() == 600
    with pytest.raises(InputError, match=rf"part-1\{suffix} cannot be read"):
        read(packed, packed[:-9], suffix=suffix)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 1000000000000:1", "id 1000000000000 is over the limit"),
        (b"1 4294967296:1", "over the limit"),
        (b"1 4:1 2:1 4:2", "id 4 occurs twice"),
        (b"1,2.5 4:1", "'1,2.5' is several labels"),
        (b"4:x 5:1", "the weight 'x' after the label"),
        (b"spam 4:1", "the label 'spam' is not a number"),
        (b"1 4:1 5:", "'5:' is not"),
        (b"1 4 1", "'4' is not"),
        (b"1 4: 1", "'4:' is not"),
        (b"1 4:1:5:1", "'4:1:5:1' is not"),
        (b"1 -4:1", "'-4:1' is not"),
        (b"1 4:0,5", "'4:0,5' is not"),
        (b"1 4:1\0\0\0", "NUL bytes"),
    ],
)
def test_the_first_bad_line_is_named(read, monkeypatch, line, message):
    monkeypatch.setattr(svmlight, "_BLOCK_BYTES", 64)
    with pytest.raises(InputError, match=rf"part-1\.svm, line 41: .*{message}"):
        read(b"1 1:1\n", b"1 1:1 # fine\r\n\n" * 20 + line + b"\n" + b"1 1:1\nworse\n" * 20)


def test_no_rows_and_an_endless_line(read, monkeypatch):
    with pytest.raises(InputError, match="holds no rows"):
        read(b"# nothing\n\n")
    monkeypatch.setattr(svmlight, "_BLOCK_BYTES", 8)
    monkeypatch.setattr("gpu_mifs._helpers.limits.MAX_LINE_BYTES", 20)
    with pytest.raises(InputError, match="line 2: longer than 20 bytes"):
        read(b"1 1:1\n1" + b" " * 100)


def read_plainly(content):
    """Labels, {name: value} rows and weights, or a ValueError."""
    labels, rows, weights = [], [], []
    for line in content.splitlines():
        if fields := re.sub(rb"^ (?=\d+:)", b", ", line.partition(b"#")[0]).split():
            pairs = [field.split(b":") for field in fields[1:]]
            pairs = [(id, value) for id, value in pairs if not (id == b"qid" and value)]
            row = {str(int(id)): float(value) for id, value in pairs if id.isdigit() and int(id) < 2**32}
            if len(row) != len(pairs):
                raise ValueError
            label, has_weight, weight = fields[0].partition(b":")
            weights.append(float(weight) if has_weight else 1)
            labels.append([int(own) for own in label.split(b",") if own] if b"," in label else [float(label)])
            rows.append({name: value for name, value in row.items() if value})
    return labels, rows, weights


def test_fuzzed_files_read_as_a_plain_parser_reads_them(read):
    rng = random.Random(1)
    pieces = [*(bytes([byte]) for byte in b"019 \t\r\n:#.,+-eq\0\xff"), b"", b"9" * 12, "é".encode()]
    for _ in range(300):
        content = bytearray(b"1 qid:2 1:1 20:0.5\n-1 3:1e3 2:7 # note\n0\n2:0.5 5:1\n")
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randrange(3)] = rng.choice(pieces)
        try:
            expected = read_plainly(bytes(content))
        except ValueError:
            with pytest.raises(InputError, match=r"^\S+svm, line \d+: .*; .*$"):
                read(content)
            continue
        data = read(content)
        rows = [{n: v for n, v in zip(data.names, row, strict=True) if v} for row in data.features.toarray()]
        assert (
            [own if isinstance(own, list) else [own] for own in data.target.tolist()],
            rows,
            [1] * len(rows) if data.weights is None else data.weights.tolist(),
        ) == expected, content
