"""`demo`: which words tell the packages of Python's standard library apart."""

import timeit
from functools import partial

from gpu_mifs import api, backends
from gpu_mifs.cli.demo_corpus import standard_library_documents
from gpu_mifs.errors import BackendError
from gpu_mifs.inputs.text.tokens import Tokenizer
from gpu_mifs.inputs.text.words import count_words

PACKAGES = (
    "asyncio", "email", "logging", "xml", "http", "unittest", "multiprocessing", "tkinter", "argparse",
    "tarfile", "statistics", "datetime",
)  # fmt: skip
SHOWN_WORDS = 6
REPEATS = 3


def demo() -> None:
    corpus = standard_library_documents()
    matrix, words, _ = count_words([corpus["text"]], Tokenizer())
    data = matrix, corpus["package"]
    by_package = api.score_classes(*data, bins="presence", names=words.to_pylist())
    size = f"{len(corpus):,} documents, {len(words):,} words, {len(by_package):,} packages"
    print(f"Python's standard library: {size}.")
    print("\nThe words that speak most for a package, with the share of its documents that hold the first:\n")
    for package in filter(by_package.__contains__, PACKAGES):
        best = by_package[package].keep(k=SHOWN_WORDS)
        [first] = best.table.slice(0, 1).to_pylist()
        shares = f"({first['rate']:.0%}, elsewhere {first['rate_elsewhere']:.1%})"
        print(f"{package:16} {best.names[0]} {shares}, {', '.join(best.names[1:])}")

    print(
        f"\nScoring all words (best of {REPEATS}; the first run ever also compiles, for a few seconds):",
        flush=True,
    )
    score = partial(api.score, *data, bins="presence")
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
