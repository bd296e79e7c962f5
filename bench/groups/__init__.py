"""A group is a module here whose `CASES` maps names to cases."""

from importlib import import_module

from bench.harness import Case

GROUPS = (
    "defaults",
    "first",
    "score",
    "tables",
    "readers",
    "text",
    "select",
    "significance",
    "conditions",
    "pairs",
    "shapes",
    "interfaces",
    "large",
    "memory",
    "gpu",
)


def all_cases() -> dict[str, Case]:
    return {
        f"{group}/{name}": case
        for group in GROUPS
        for name, case in import_module(f"{__name__}.{group}").CASES.items()
    }
