"""What a call with no options costs. Each rival computes something simpler."""

from collections.abc import Iterator
from functools import partial

from bench import agreement, datasets, generators, ours
from bench.harness import Faster, Rival, Row, Scale, race
from bench.rivals import scikit, scipy_words
from bench.rivals.praznik import Praznik


def score(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    check = partial(agreement.corrected_scores, X=X, y=y)
    work = ours.warm(
        f"score: {ours.describe(X, 'word counts')}", partial(ours.default_scores, X, y), Faster(4), check
    )
    yield from race([work], Rival("SciPy by hand (uncorrected presence)", partial(scipy_words.scores, X, y)))


def codes(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(100_000), 1000)
    check = partial(agreement.same_as_numpy, X=X, y=y, picks=5)
    work = ours.warm(
        f"select, k = 50: {ours.describe(X, 'byte codes')}", partial(ours.picks, X, y, k=50), Faster(3), check
    )
    with Praznik(X, y) as praznik:
        yield from race([work], Rival("praznik CMIM", praznik.selecting("cmim", 50).run))


def newsgroups(scale: Scale) -> Iterator[Row]:
    X, y = datasets.newsgroups()
    check = partial(agreement.same_as_numpy, X=X, y=y, picks=50)
    work = ours.warm(
        f"select, k = 1,000: 20 Newsgroups, {ours.describe(X, 'words')}",
        partial(ours.picks, X, y, k=1000),
        Faster(4),
        check,
    )
    yield from race([work], scikit.l1_svm(X, y))


CASES = {"score": score, "codes": codes, "newsgroups": newsgroups}
