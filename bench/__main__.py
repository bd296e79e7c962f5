"""Time gpu_mifs beside its rivals and print Markdown tables. Needs the package's `test` extra."""

import argparse
import compileall
import sys
import traceback
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import gpu_mifs
from bench import report
from bench.groups import all_cases
from bench.harness import Case, Row, Scale, Unavailable

RESULTS = Path(__file__).with_name("results")


def main() -> int:
    """Return 1 if a case failed. A missed target is a finding, not a failure."""
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="GROUP-or-CASE", help="a group, or part of a name")
    parser.add_argument("--scale", type=float, default=1.0, help="size of the inputs; 0.01 is a smoke run")
    parser.add_argument("--list", action="store_true", help="print the cases' names and stop")
    parser.add_argument("--save", action="store_true", help="also write each group's page in bench/results")
    arguments = parser.parse_args()

    cases = all_cases()
    for pattern in arguments.patterns:
        if not matching(pattern, cases):
            parser.error(f"no case matches {pattern!r}; --list names them")
    wanted = {name for pattern in arguments.patterns or [""] for name in matching(pattern, cases)}
    names = [name for name in cases if name in wanted]
    if arguments.list:
        print(*names, sep="\n")
        return 0

    groups = {group_of(name) for name in names}
    if arguments.save and any(group_of(name) in groups for name in cases.keys() - wanted):
        parser.error("--save takes whole groups")

    compileall.compile_dir(Path(gpu_mifs.__file__).parent, quiet=2)  # as an installation does
    print(environment := report.environment(arguments.scale))
    failed = False
    for group, members in groupby(names, key=group_of):
        print(heading := report.heading(group))
        page = [f"Written by `python -m bench --save {group}`.\n", environment, heading]
        for name in members:
            for row in rows_of(name, cases[name], Scale(arguments.scale)):
                page.append(report.line(row))
                print(page[-1], flush=True)
                failed |= row.failed
        if arguments.save:
            RESULTS.mkdir(exist_ok=True)
            (RESULTS / f"{group}.md").write_text("\n".join(page) + "\n", encoding="utf-8")
    return int(failed)


def group_of(name: str) -> str:
    return name.partition("/")[0]


def matching(pattern: str, cases: dict[str, Case]) -> list[str]:
    """A group's name means that group alone, even where other cases' names contain it."""
    in_group = [name for name in cases if group_of(name) == pattern]
    return in_group or [name for name in cases if pattern in name]


def rows_of(name: str, case: Case, scale: Scale) -> Iterator[Row]:
    try:
        yield from case(scale)
    except Unavailable as reason:
        yield Row(name, note=f"skipped: {reason}")
    except Exception as error:
        traceback.print_exc()
        yield Row(name, note=f"FAILED: {type(error).__name__}: {error}", failed=True)


if __name__ == "__main__":
    sys.exit(main())
