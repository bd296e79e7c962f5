"""Words, against scikit-learn's vectorizer and against a regular expression with Unicode's own classes."""

import random
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import gpu_mifs as gm
from gpu_mifs.cli.demo_corpus import standard_library_documents
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.text.tokens import Tokenizer
from gpu_mifs.inputs.text.words import count_words
from gpu_mifs.inputs.unify import Frequencies
from gpu_mifs.options import INPUT, SCIKIT_LEARN_TOKEN, Options

UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー\u3099\u309a]&&[\p{L}\p{M}\p{N}]]"


def default_tokens(document):
    regex = pytest.importorskip("regex")
    text, tokens = unicodedata.normalize("NFC", document).lower(), []
    for run, word in regex.findall(
        rf"(?V1)({UNSPACED}+)|([[\p{{L}}\p{{M}}\p{{N}}_]--{UNSPACED}]{{2,}})", text
    ):
        tokens += [word] if word else [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
    return tokens


def assert_equals(documents, vectorizer, vocabulary=None, **options):
    half, options = len(documents) // 2, Options.parse(options | {"text": "t"}, [INPUT], "a test")
    whole = pa.array([documents[0], *documents])
    parts = [pa.chunked_array([whole[1 : half + 1], whole[:0]]), pa.chunked_array([whole[half + 1 :]])]
    matrix, words, _ = count_words(
        parts, Tokenizer.of(options), Frequencies(options.min_df, options.max_df), vocabulary
    )
    vectorizer.set_params(
        binary=True, min_df=options.min_df, max_df=options.max_df or 1.0, vocabulary=vocabulary
    )
    expected = vectorizer.fit_transform([document or "" for document in documents]).sorted_indices()
    assert words.to_pylist() == vectorizer.get_feature_names_out().tolist()
    assert matrix.shape == expected.shape
    assert np.array_equal(matrix.indptr, expected.indptr)
    assert np.array_equal(matrix.indices, expected.indices)
    assert np.all(matrix.data == 1)


def assert_equals_scikit_learn(
    documents, token_pattern=SCIKIT_LEARN_TOKEN, ngrams=1, stop_words=None, **others
):
    vectorizer = CountVectorizer(token_pattern=token_pattern, ngram_range=(1, ngrams), stop_words=stop_words)
    assert_equals(
        documents, vectorizer, token_pattern=token_pattern, ngrams=ngrams, stop_words=stop_words, **others
    )


def words_of(*documents, **options):
    return gm.score({"t": list(documents)}, np.arange(len(documents)) % 2, text="t", **options).names


def test_by_hand():
    matrix, words, _ = count_words(
        [pa.chunked_array([["The cat, a CAT's hat", None, "", "hat_2 é the"]])], Tokenizer()
    )
    assert words.to_pylist() == ["cat", "hat", "hat_2", "the"]
    assert matrix.toarray().tolist() == [[1, 1, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]]


def test_every_code_point():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    characters = [sign for sign in characters if unicodedata.category(sign) not in ("Cn", "Co")]
    groups = [characters[at : at + 500] for at in range(0, len(characters), 500)]
    assert_equals_scikit_learn([" ".join(group) + " x" + " x".join(group) for group in groups])


def test_case_rules_that_depend_on_neighbours():
    documents = ["ΟΔΟΣ", "ΣΦΣ.Δ ΦΣ'Δ", "ΦΦ", "Σ1 1Σ", "İSTANBUL DİL İ I\u0307S", "STRAẞE ǅǅ", "ΦΣ\0Φ"]
    assert_equals_scikit_learn(documents)
    assert_equals(documents, CountVectorizer(analyzer=default_tokens))


def fuzzed(monkeypatch, rng, pieces):
    for name in "_BLOCK_BYTES", "_CHARACTER_BLOCK_BYTES":
        monkeypatch.setattr(f"gpu_mifs.inputs.text.words.{name}", rng.choice([20, 200, 2**21]))
    documents = ["".join(rng.choices(pieces, k=rng.choice([0, 1, 5, 60]))) for _ in range(40)]
    documents[rng.randrange(1, 40)] = None
    return documents


ASCII = [*"aAbZ_9     \n\t\x1c\0'.@[`{/:", " the ", " of ", " THE ", " ab "]


@pytest.mark.parametrize("seed", range(40))
def test_fuzzed_documents_with_scikit_learns_options(monkeypatch, seed):
    rng = random.Random(seed)
    documents = fuzzed(monkeypatch, rng, ASCII + [*"ΣİßЖé中𐐀😀²\u0301\u00a0"] * (seed % 3 > 0))
    assert_equals_scikit_learn(
        documents,
        token_pattern=rng.choice([SCIKIT_LEARN_TOKEN, SCIKIT_LEARN_TOKEN, r"[a-z]+", r"(\w+)\W"]),
        ngrams=rng.randint(1, 4),
        stop_words=rng.choice([None, "english", ["ab", "of"]]),
        min_df=rng.randint(1, 2),
        max_df=rng.choice([None, 0.2, 7]),
    )


@pytest.mark.parametrize("seed", range(20))
def test_fuzzed_runs_of_characters(monkeypatch, seed):
    rng = random.Random(seed)
    documents, low = fuzzed(monkeypatch, rng, ASCII + [*"ΣİЖé中😀\u00a0"] * (seed % 2)), rng.randint(1, 3)
    sizes = low, low + rng.randint(0, 3)
    vectorizer = CountVectorizer(analyzer="char", ngram_range=sizes)
    assert_equals(
        documents, vectorizer, char_ngrams=sizes, min_df=rng.randint(1, 3), max_df=rng.choice([None, 9])
    )


def test_ascii_gives_scikit_learns_words_by_default(monkeypatch):
    assert_equals(fuzzed(monkeypatch, random.Random(0), ASCII), CountVectorizer(ngram_range=(1, 2)), ngrams=2)


SCRIPTS = {
    "Devanagari": "यह खाना बहुत अच्छा है। क्या आपने फ़िल्म देखी? ज़रूर १२३",
    "Bengali": "আমি বাংলায় গান গাই, কোথায় যাবে ভালোবাসা",
    "Tamil": "இந்த உணவு மிகவும் நன்றாக இருக்கிறது, கொடு",
    "Arabic": "كَتَبَ الطَّالِبُ الدَّرْسَ، وَقَرَأَ",
    "Thai": "อาหารอร่อยมาก ที่นี่ ๑๒ ok",
    "Japanese": "コーヒーが好きです。東京タワー、iPhone12を買った 人々 𠮷野家",
    "Korean": "이 음식은 정말 맛있다",
    "Latin": "Schön, ÉTÉ à Việt Nam; Ångström",
}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_tokens_of_each_script(monkeypatch, script, form):
    text = unicodedata.normalize(form, SCRIPTS[script])
    documents = [text, *fuzzed(monkeypatch, random.Random(script), [*text, "a", "B"])]
    assert_equals(documents, CountVectorizer(analyzer=default_tokens))


def test_languages_by_hand():
    hindi = gm.score({"t": ["खाना अच्छा है", "खाना बुरा है"] * 9}, [0, 1] * 9, text="t")
    assert (len(hindi), set(hindi.keep().names)) == (4, {"अच्छा", "बुरा"})
    assert words_of("scho\u0308n", "schön") == ["schön"]
    assert set(words_of("质量不错", "很差")) == {*"质量不错很差", "质量", "量不", "不错", "很差"}
    assert words_of("❤️love", "love") == ["love"]
    assert words_of("ok 好人", "ok", ngrams=2) == ["ok", "ok 好", "人", "好", "好人"]


def test_lists_of_tokens_are_taken_as_they_are():
    documents = [["New York", "a", "the", "a"], [], None, ["a", "b", None]] * 2
    vectorizer = CountVectorizer(analyzer=lambda tokens: [own for own in tokens if own not in (None, "the")])
    assert_equals(documents, vectorizer, stop_words=["the"])
    kept = gm.select({"t": [["x", "y"], ["y", "x"]] * 9}, [0, 1] * 9, text="t", ngrams=2, k=1)
    assert (kept.names, kept.transform([["x", "y"], ["x"]]).toarray().tolist()) == (["x y"], [[1], [0]])


def test_a_given_vocabulary_keeps_its_order():
    vocabulary = ["zoo", "unseen", "big cat", "ant"]
    assert_equals_scikit_learn(["ant zoo", None, "A big, CAT", "big"], ngrams=2, vocabulary=vocabulary)
    for documents in [], [None], ["", "?"]:
        matrix, *_ = count_words(
            [pa.chunked_array([documents], pa.string())], Tokenizer(), vocabulary=vocabulary
        )
        assert (matrix.shape, matrix.nnz) == ((len(documents), 4), 0)


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary(), pa.dictionary(pa.int32(), pa.string())])
def test_every_type_of_text_column(kind):
    assert gm.score({"t": pa.array(["to be", None, "be"], kind)}, [0, 1, 0], text="t").names == ["be", "to"]


@pytest.mark.parametrize(
    "options",
    [
        {"token_pattern": r"\S+", "stop_words": "english"},
        {"char_ngrams": (2, 3)},
        {"stop_words": Path("stop.txt"), "ngrams": 2},
    ],
    ids=str,
)
def test_a_saved_selection_carries_its_tokenizer(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    Path("stop.txt").write_text("IS\n")
    documents, y = ["c++ is fast", "c# is the slow", "c++ fast"] * 9, [0, 1, 0] * 9
    gm.score({"t": documents}, y, text="t", **options).keep(k="all").save("words.json")
    Path("stop.txt").unlink()
    kept = gm.load("words.json")
    assert kept.transform(documents).sum(axis=0).tolist() == kept.table["present"].to_pylist()
    assert {"c++", "++", "fast"} & set(kept.names) and not {"is", "is fast"} & set(kept.names) - {
        "is" * ("char_ngrams" in options)
    }


def test_version_1_keeps_the_old_tokens():
    kept = gm.load(Path(__file__).parent / "cases/saved/version1_words.json")
    word = next(name for name in kept.names if " " not in name)
    # The old pattern ends a word at a combining mark.
    assert kept.transform([f"{word}\u0489"])[0, kept.names.index(word)] == 1


def test_products_of_transformed_words_do_not_overflow():
    Z = gm.score({"t": ["word", "other"]}, [0, 1], text="t").keep(k=2).transform(["word"] * 300)
    assert (Z.T @ Z).max() == 300


MAIL = {"title": ["win", "hi", "win", "hi"] * 9, "body": ["cash now", "now", "now", "lunch"] * 9}
MAIL |= {"size": [1.5, 1.5, 9.5, 9.5] * 9, "y": ["spam", "ham", "ads", "chat"] * 9}


def test_several_columns_are_one_ranking():
    scores = gm.score(MAIL, "y", text=["title", "body"], columns=["size"], measure="mi")
    assert scores.names == ["title:hi", "title:win", "body:cash", "body:lunch", "body:now", "size"]
    assert scores.values == pytest.approx([1, 1, 0.8112781, 0.8112781, 0.8112781, 1])
    assert scores.table.sort_by("index")["present"].to_pylist() == [18, 18, 9, 9, 27, None]


@pytest.mark.parametrize("container", [pa.table, pd.DataFrame])
def test_words_beside_columns_transform_to_a_table(tmp_path, container):
    gm.select(MAIL, "y", text="title", columns="rest", drop="body", k="auto").save(tmp_path / "kept.json")
    kept = gm.load(tmp_path / "kept.json").transform(container({"size": [2.5, 7.0], "title": ["HI!", "no"]}))
    assert pa.table(kept).to_pydict() == {"title:hi": [1, 0], "size": [2.5, 7.0]}


def test_words_of_several_columns_transform_to_a_matrix():
    kept = gm.score(MAIL, "y", text=["title", "body"], columns=[]).keep(k=3)
    assert kept.names == ["title:hi", "title:win", "body:cash"]
    assert kept.transform({"body": ["win cash"], "title": ["hi"]}).toarray().tolist() == [[1, 0, 1]]
    assert kept.transform({"a": ["win"], "b": ["hi"]}, text=["a", "b"]).toarray().tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    ("documents", "options", "error", "message"),
    [
        (["a b", None], {}, InputError, "no document holds a word"),
        (["to be", "to"], {"min_df": 3}, InputError, "lower min_df to 2"),
        (["to", "to"], {"max_df": 1}, InputError, "raise max_df"),
        ([b"caf\xe9"], {}, InputError, "not UTF-8"),
        ([{"to": "be"}], {}, InputError, "must be text"),
        (["to be"], {"drop": ["nonsense"]}, InputError, "no dropped column 'nonsense'"),
        (["to be"], {"columns": ["nonsense"]}, InputError, "no column 'nonsense'"),
        (["to be"], {"min_df": 1.5}, OptionError, "min_df must be a share"),
        (["to be"], {"max_df": 1.5}, OptionError, "max_df must be a share"),
        (["to be"], {"ngrams": 0}, OptionError, "ngrams must be a whole number"),
        (["to be"], {"token_pattern": "("}, OptionError, "not a regular expression"),
        (["to be"], {"token_pattern": "(a)(b)"}, OptionError, "at most one group"),
        (["to be"], {"stop_words": "german"}, OptionError, "stop_words must be 'english'"),
        (["to be"], {"char_ngrams": (3, 2)}, OptionError, "the fewest and the most"),
        (["to be"], {"char_ngrams": (2, 3), "ngrams": 2}, OptionError, "leave out ngrams"),
        ([["to"]], {"char_ngrams": (2, 3)}, OptionError, "lists of tokens already"),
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
    assert len(count_words([table["text"]], Tokenizer())[1]) > 20_000


@pytest.mark.parametrize("step", [1, -1])
def test_strings_and_lists_of_tokens_do_not_stand_for_each_other(tmp_path, step):
    fitted, other = [[["New York"], ["Paris"]], ["New York", "Paris"]][::step]
    gm.select({"t": fitted * 9}, [0, 1] * 9, text="t", k=1).save(tmp_path / "s.json")
    assert gm.load(tmp_path / "s.json").transform(fitted).sum() == 1
    with pytest.raises(InputError, match="the selection was made on"):
        gm.load(tmp_path / "s.json").transform(other)


def test_a_pair_of_characters_is_not_also_a_phrase():
    names = gm.score({"t": ["软件包 ab", "cd"]}, [0, 1], text="t", ngrams=3).names
    assert {name for name in names if " " in name} == {"包 ab", "软 件 包", "件 包 ab"}


@pytest.mark.parametrize("share", [0.3, 0.5, 0.75])
def test_min_df_as_a_share(share):
    assert_equals_scikit_learn(["aa bb cc dd", "aa bb cc", "aa bb", "aa"], ngrams=2, min_df=share)
