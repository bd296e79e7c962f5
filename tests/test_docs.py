"""Runs every example in the README and the manual, and checks that their links and options hold."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import gpu_mifs
from gpu_mifs import options
from gpu_mifs.cli import main
from tests.split_data import EXPECTS_NOTES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Blocks marked `sh` install things or need a cluster's machines, and are not run.
EXAMPLE = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@EXPECTS_NOTES
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, code in EXAMPLE.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        elif kind == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, page.name, 0)
            assert doctest.DocTestRunner().run(session, clear_globs=False).failed == 0
            names = session.globs
        else:
            for line in code.splitlines():
                assert main(shlex.split(line.removeprefix("$ gpu-mifs "))) == 0, line


def test_the_example_in_the_package_docstring():
    assert doctest.testmod(gpu_mifs) == (0, 2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w/.-]+\.md)#?([\w-]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]


def test_the_reference_names_every_option_and_the_readme_every_page():
    reference, readme = (ROOT / "docs/reference.md").read_text("utf-8"), PAGES[0].read_text("utf-8")
    names = options.option_names({*options.SCORING, *options.SELECTING})
    assert [name for name in names if f"`{name}`" not in reference] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
