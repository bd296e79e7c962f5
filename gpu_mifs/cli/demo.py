"""`demo`: which words tell the packages of Python's standard library apart."""

import timeit
from functools import partial

from gpu_mifs import api, backends
from gpu_mifs.cli.demo_corpus import standard_library_documents
from gpu_mifs.errors import BackendError
from gpu_mifs.inputs.text import count_words
from gpu_mifs.results.display import as_text

SHOWN_WORDS = 15
REPEATS = 3


def demo() -> None:
    corpus = standard_library_documents()
    matrix, words = count_words(corpus["text"])
    score = partial(api.score, matrix, corpus["package"], bins="presence")
    packages = len(corpus["package"].unique())
    print(
        f"Python's standard library: {len(corpus):,} documents, {len(words):,} words, {packages:,} "
        "packages.\n"
    )
    table = score(names=words).table.select(["feature", "score", "present", "top_class"])
    print(as_text("The words that tell most about a document's package, in bits:", table, SHOWN_WORDS))
    print(
        f"\nScoring all words (best of {REPEATS}; the first run ever also compiles, which takes a few "
        "seconds):",
        flush=True,
    )
    wanted = score(backend="numpy").table.select(["index", "top_class"])
    for name in backends.NAMES:
        try:
            found = score(backend=name).table.select(wanted.column_names)
        except BackendError as error:
            print(f"{name:6} {error}", flush=True)
            continue
        seconds = min(timeit.repeat(partial(score, backend=name), number=1, repeat=REPEATS))
        verdict = "the same result as numpy" if found == wanted else "A DIFFERENT RESULT; run gpu-mifs check"
        print(f"{name:6} {seconds * 1000:7.1f} ms{f', {verdict}' * (name != 'numpy')}", flush=True)
