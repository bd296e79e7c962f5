import random
import sys

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import gpu_mifs as gm
from gpu_mifs.cli.demo_corpus import standard_library_documents
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs import text
from gpu_mifs.inputs.text import count_words


def assert_equals_scikit_learn(documents, *, ngrams=1, **options):
    half = len(documents) // 2
    whole = pa.array(["cut off", *documents], pa.large_string())
    matrix, words = count_words(
        pa.chunked_array([whole[1 : half + 1], whole[:0], whole[half + 1 :]]), ngrams=ngrams, **options
    )
    vectorizer = CountVectorizer(ngram_range=(1, ngrams), binary=True, **options)
    expected = vectorizer.fit_transform([document or "" for document in documents]).sorted_indices()
    assert list(words) == vectorizer.get_feature_names_out().tolist()
    assert matrix.shape == expected.shape
    assert np.array_equal(matrix.indptr, expected.indptr)
    assert np.array_equal(matrix.indices, expected.indices)
    assert (matrix.dtype, matrix.indices.dtype, matrix.indptr.dtype) == (np.uint8, np.int32, np.int32)
    assert np.all(matrix.data == 1)


def test_by_hand():
    matrix, words = count_words(pa.chunked_array([["The cat, a CAT's hat", None, "", "hat_2 é the"]]))
    assert list(words) == ["cat", "hat", "hat_2", "the"]
    assert matrix.toarray().tolist() == [[1, 1, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]]


def test_every_code_point():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    groups = [characters[at : at + 500] for at in range(0, len(characters), 500)]
    assert_equals_scikit_learn([" ".join(group) + " x" + " x".join(group) for group in groups])


def test_case_rules_that_depend_on_neighbours():
    assert_equals_scikit_learn(["ΟΔΟΣ", "ΣΦΣ.Δ ΦΣ'Δ", "ΦΦ", "Σ1 1Σ", "İSTANBUL DİL İ", "STRAẞE ǅǅ", "ΦΣ\0Φ"])


@pytest.mark.parametrize("seed", range(30))
def test_fuzzed_documents(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text, "_BLOCK_BYTES", rng.choice([20, 200, 2**21]))
    pieces = [*"aAbZ_9     \n\0'.@[`{/:ΣİßЖé中𐐀😀²\u0301\u00a0", " the ", " of ", " THE "]
    documents = ["".join(rng.choices(pieces, k=rng.choice([0, 1, 5, 60]))) for _ in range(40)]
    documents[rng.randrange(40)] = None
    assert_equals_scikit_learn(documents, min_df=rng.randint(1, 3), ngrams=rng.randint(1, 4))


def test_a_given_vocabulary_keeps_its_order():
    vocabulary = ["zoo", "unseen", "big cat", "ant"]
    assert_equals_scikit_learn(["ant zoo", None, "A big, CAT", "big"], ngrams=2, vocabulary=vocabulary)
    for documents in [], [None], ["", "?"]:
        matrix, _ = count_words(pa.chunked_array([documents], pa.string()), vocabulary=vocabulary)
        assert (matrix.shape, matrix.nnz) == ((len(documents), 4), 0)


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary(), pa.dictionary(pa.int32(), pa.string())])
def test_every_type_of_text_column(kind):
    matrix, words = count_words(pa.chunked_array([pa.array(["to be", None, "be"], kind)]))
    assert (list(words), matrix.toarray().tolist()) == (["be", "to"], [[1, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("documents", "options", "error", "message"),
    [
        (["a b", None], {}, InputError, "no document holds a word"),
        (["to be", "to"], {"min_df": 3}, InputError, "lower min_df to 2"),
        ([b"caf\xe9"], {}, InputError, "not UTF-8"),
        ([["to", "be"]], {}, InputError, "must be text"),
        (["to be"], {"min_df": 0.5}, OptionError, "min_df must be a whole number"),
        (["to be"], {"ngrams": 0}, OptionError, "ngrams must be a whole number"),
    ],
)
def test_refusals(documents, options, error, message):
    with pytest.raises(error, match=message):
        gm.score({"body": pa.array(documents)}, [0] * len(documents), text="body", **options)


def test_the_demo_corpus_is_the_standard_library():
    table = standard_library_documents()
    packages = set(table["package"].to_pylist())
    assert table.column_names == ["text", "package"]
    assert {"asyncio", "email", "argparse"} <= packages
    assert not {"test", "site-packages"} & packages
    assert len(count_words(table["text"])[1]) > 20_000
