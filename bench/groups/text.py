"""From a file of documents to the best 1,000 features, and several labels in a row."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

from bench import agreement, generators, ours, processes
from bench.harness import AtMost, Faster, Rival, Row, Scale, race

BEST, ROWS_IN_100_MB = 1000, 100_000
CYRILLIC = str.maketrans(
    {
        chr(latin + step): chr(cyrillic + step)
        for latin, cyrillic in ((97, 0x430), (65, 0x410))
        for step in range(26)
    }
)
# Each is a fresh process. It prints its features, the seconds of each call, and its peak after the first.
SCRIPT = """
import json, re, sys, time
{imports}
path, options, seconds = sys.argv[1], json.loads(sys.argv[2]), []
for _ in range({calls}):
    start = time.perf_counter()
    {work}
    seconds.append(time.perf_counter() - start)
    if len(seconds) == 1:
        peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([features, seconds, peak]))
"""
OURS = SCRIPT.format(
    imports="import gpu_mifs as gm; gm.score",
    calls=3,
    work=f"scores = gm.score(path, 'y', text='body', **options); scores.keep(k={BEST}).names; "
    "features = len(scores)",
)
THEIRS = SCRIPT.format(
    imports="import pandas\nfrom sklearn.feature_extraction.text import CountVectorizer\n"
    "from sklearn.feature_selection import SelectKBest, chi2",
    calls=1,
    work="frame, options['ngram_range'] = pandas.read_csv(path), tuple(options['ngram_range']); "
    "vectorizer = CountVectorizer(binary=True, **options); X = vectorizer.fit_transform(frame.body); "
    f"best = SelectKBest(chi2, k=min({BEST}, X.shape[1])).fit(X, frame.y).get_support(); "
    "vectorizer.get_feature_names_out()[best]; features = X.shape[1]",
)


def from_a_file(
    name: str,
    options: dict[str, Any],
    faster: float,
    memory_share: float,
    scale: Scale,
    is_cyrillic: bool = False,
) -> Iterator[Row]:
    texts, y = generators.documents(scale(ROWS_IN_100_MB * (11 if is_cyrillic else 20) // 20), 50_000)
    texts = pa.array([text.translate(CYRILLIC) for text in texts.to_pylist()]) if is_cyrillic else texts
    theirs = {"min_df": options.get("min_df", 1), "analyzer": "char" if "char_ngrams" in options else "word"}
    theirs["ngram_range"] = options.get("char_ngrams", (1, options.get("ngrams", 1)))
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pa.table({"body": texts, "y": y}), path := Path(folder, "documents.csv"))
        name = f"{name}, {path.stat().st_size / 1e6:.0f} MB"
        (features, seconds, peak), (wanted, [their_seconds], their_peak) = (
            json.loads(processes.python("-c", script, path, json.dumps(own)))
            for script, own in ((OURS, options), (THEIRS, theirs))
        )
    assert features == wanted, f"{features:,} features, but CountVectorizer has {wanted:,}"
    rival = "CountVectorizer and chi2"
    yield Row(name, min(seconds), rival, their_seconds, Faster(faster))
    yield Row(f"{name}, as the first call", seconds[0], rival, their_seconds)
    yield Row(f"Peak memory: {name}", peak, rival, their_peak, AtMost(memory_share), in_bytes=True)


def labels(scale: Scale) -> Iterator[Row]:
    for kind, (X, y) in (
        ("word counts", generators.words(scale(100_000), scale(50_000), classes=1000)),
        ("byte codes", generators.codes(scale(100_000), 1000, classes=1000)),
    ):
        others = np.random.default_rng(0).integers(1, 500, (2, len(y))).cumsum(axis=0)
        tags = np.stack([y, *(y + others) % 1000], axis=1)
        Y = sparse.csr_array((np.ones(tags.size, bool), tags.ravel(), np.arange(len(y) + 1) * 3))

        def check(scores: np.ndarray, X: Any = X, Y: Any = Y) -> None:
            few = agreement.column(X, best := int(scores.argmax()))[:, None]
            alone = (ours.default_scores(few, own, bins="categorical")[0] for own in Y.T.toarray())
            agreement.same_scores(scores[best], sum(alone))

        name, run = (
            f"1,000 labels, three to a row: {ours.describe(X, kind)}",
            partial(ours.default_scores, X, bins="categorical", target_bins="categorical"),
        )
        yield from race(
            [ours.warm(name, partial(run, Y), AtMost(5), check)],
            Rival("one target of 1,000 classes", partial(run, y)),
        )


CASES = {
    "english": partial(from_a_file, "ASCII words", {}, 10, 0.5),
    "phrases": partial(from_a_file, "Word 1- and 2-grams, min_df=5", {"ngrams": 2, "min_df": 5}, 12, 0.5),
    "cyrillic": partial(from_a_file, "Cyrillic words", {}, 5, 1, is_cyrillic=True),
    "characters": partial(from_a_file, "Character 2- to 4-grams", {"char_ngrams": (2, 4)}, 5, 1),
    "labels": labels,
}
