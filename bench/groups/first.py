"""First calls: each time is of one call in a fresh process, after its imports and the data's loading."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench import agreement, datasets, generators, ours, processes
from bench.groups import pairs
from bench.harness import AtMost, Faster, Rival, Row, Scale, Timed, Work, limit, race
from bench.rivals import pandas_frame, scikit
from bench.rivals.praznik import Praznik

_TIMED_CALL = """
import pickle, sys, time
with open(sys.argv[1], "rb") as file:
    X, y = pickle.load(file)
{imports}
start = time.perf_counter()
value = {call}
sys.stdout.buffer.write(pickle.dumps((value, time.perf_counter() - start)))
"""
_BY_HAND = "from bench.rivals.scipy_words import scores", "scores(X, y)"
_OURS = "import gpu_mifs as gm; gm.score, gm.select"  # the package imports a call when it is first named
_PRESENCE = "gm.score(X, y, bins='presence', measure='mi').values"
_DECILES = "score(X, y, bins='auto:10', measure='mi').values"

Fresh = Callable[..., Timed]


@contextmanager
def _fresh(data: tuple[Any, Any]) -> Iterator[Fresh]:
    """Gives a function that times an expression in X and y, with the usual cache or an empty one."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data")).write_bytes(pickle.dumps(data))

        def run(imports: str, call: str, is_cached: bool = False) -> Timed:
            with tempfile.TemporaryDirectory() as empty:
                code, cache = (
                    _TIMED_CALL.format(imports=imports, call=call),
                    {} if is_cached else {"NUMBA_CACHE_DIR": empty},
                )
                return Timed(*pickle.loads(processes.python("-c", code, path, **cache)))

        yield run


def words(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    name = f"Empty cache: {ours.describe(X, 'words')}"
    with _fresh((X, y)) as run:
        presence = partial(run, _OURS, _PRESENCE)
        rival = Rival("SciPy by hand", partial(run, *_BY_HAND), agreement.same_scores)
        with_import = partial(run, "import gpu_mifs as gm", _PRESENCE)
        works = (
            Work(f"{name}, presence", presence, Faster(1.5)),
            Work("The same, with the import of gpu_mifs", with_import, None),
        )
        yield from race(works, rival)
        check = partial(agreement.corrected_scores, X=X, y=y)
        work = Work(
            f"{name}, default options", partial(run, _OURS, "gm.score(X, y).values"), Faster(1), check
        )
        yield from race([work], Rival("SciPy by hand (uncorrected presence)", rival.run))


def any_job(scale: Scale) -> Iterator[Row]:
    floats, words = (
        partial(generators.floats, features=500),
        partial(generators.words, vocabulary=scale(50_000)),
    )
    for kind, make, rows, call, options in [
        ("float32", floats, 100_000, "score", {}),
        ("float32", floats, 400_000, "score", {}),
        ("float32", floats, 100_000, "select", {"k": 100}),
        ("float32", floats, 600_000, "score", {}),
        ("float32", lambda _: generators.floats(170, scale(100_000)), 0, "select", {"k": 100}),
        ("word counts", words, 100_000, "select", {"k": 100}),
        ("word counts", words, 100_000, "select", {"k": 100, "method": "jmi"}),
        ("word counts", words, 100_000, "score", {"permutations": 200}),
    ]:
        X, y = make(scale(rows))
        result = "values" if call == "score" else "indices"
        with _fresh((X, y)) as run:
            auto, numpy, numba = (
                partial(run, _OURS, f"gm.{call}(X, y, backend={own!r}, **{options}).{result}")
                for own in ("auto", "numpy", "numba")
            )
            job = ", ".join([call, *(f"{name}={value}" for name, value in options.items())])
            rivals = Rival("NumPy alone", numpy, agreement.same_scores), Rival("compiling first", numba)
            work = Work(f"Empty cache: {job}: {ours.describe(X, kind)}", auto, AtMost(1.3))
            yield from race([work], *rivals)


def compiling(scale: Scale) -> Iterator[Row]:
    """A job that is said to be endless compiles each step that reads all its data. Run again, it does not."""
    imports = f"{_OURS}; from gpu_mifs.backends import automatic; "
    imports += "automatic.WORTH_COMPILING, automatic.LONG_STEP_VALUES = 0, 2**24"
    for kind, data in (
        ("word counts", generators.words(scale(200_000), scale(50_000))),
        ("float32", generators.floats(scale(100_000), 500)),
    ):
        with _fresh(data) as run:
            for call in "score(X, y).values", "select(X, y).indices":
                seconds = run(imports, f"gm.{call}").seconds - run(_OURS, f"gm.{call}", True).seconds
                yield limit(
                    f"Compiling for {call.partition('(')[0]}: {ours.describe(data[0], kind)}", seconds, 3
                )


def _full_cache(name: str, data: tuple[Any, Any], call: str, rival: Rival) -> Iterator[Row]:
    """Loading Numba takes a quarter of a second, so the target is only for a rival that takes 2 s."""
    with _fresh(data) as run:
        warm_up = partial(run, _OURS, "gm." + call.replace("(X, y", "(X, y, backend='numba'"), True)
        [row] = race(
            [Work(f"Full cache: {name}", partial(run, _OURS, f"gm.{call}", True), None, None, warm_up)], rival
        )
    yield replace(row, target=Faster(3)) if (row.theirs or 0) >= 2 else row


def cached_codes(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(100_000), 1000)
    with Praznik(X, y) as praznik:
        for method, theirs in ("classwise", "cmim"), ("mrmr", "mrmr"), ("jmi", "jmi"):
            rival, name = praznik.selecting(theirs, 50), f"{method}, k = 50: {ours.describe(X, 'byte codes')}"
            rival = rival if method == theirs else Rival(rival.name, rival.run)
            yield from _full_cache(name, (X, y), f"select(X, y, k=50, method={method!r}).indices", rival)


def cached_floats(scale: Scale) -> Iterator[Row]:
    for rows, features in (60, scale(20_000)), (scale(100_000), 1000), (scale(500_000), 1000):
        X, y = generators.floats(rows, features, classes=2 if rows == 60 else 10)
        with Praznik(X, y) as praznik:
            yield from _full_cache(
                f"score: {ours.describe(X, 'float32')}", (X, y), _DECILES, praznik.scoring()
            )


def cached_others(scale: Scale) -> Iterator[Row]:
    frame = generators.mixed_table(scale(1_000_000), 100).to_pandas(date_as_object=False)
    name = f"score: {len(frame):,} x 100 mixed pandas frame"
    yield from _full_cache(name, (frame, "y"), _DECILES, pandas_frame.rival(frame, "y"))
    X, y = pairs.interacting(scale(4000), scale(8192, 100))
    rival = Rival("plink1.9 --fast-epistasis boost", partial(pairs.plink, X, y))
    yield from _full_cache(
        f"score_pairs: {ours.describe(X, 'codes')}", (X, y), "score_pairs(X, y).values", rival
    )
    X, y = datasets.newsgroups()
    name = f"select, k = 1,000: 20 Newsgroups, {ours.describe(X, 'words')}"
    yield from _full_cache(name, (X, y), "select(X, y, k=1000).indices", scikit.l1_svm(X, y))


CASES = {
    "words": words,
    "any-job": any_job,
    "compiling": compiling,
    "cached-codes": cached_codes,
    "cached-floats": cached_floats,
    "cached-others": cached_others,
}
