"""The wheel is complete, and works away from the checkout where nothing can be cached."""

import csv
import os
import shutil
import subprocess
import sys
import zipfile
from configparser import ConfigParser
from pathlib import Path

import pytest

from gpu_mifs.backends.cuda.launch import signatures

ROOT = Path(__file__).parents[1]
FOLDERS = {"gpu_mifs": "gpu_mifs", "kernels": "gpu_mifs/_kernels"}  # in the tree, and in the wheel


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy, because a build leaves files behind that the next one would take in."""
    tree = tmp_path_factory.mktemp("tree")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tree)
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    return tree


@pytest.fixture(scope="module")
def wheel(tree):
    python("-m", "build", "--wheel", "--no-isolation", cwd=tree)
    (path,) = tree.glob("dist/*-py3-none-any.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.fixture
def installed(wheel, tmp_path):
    """Runs Python on the unpacked wheel. Root ignores permissions, so files block the cache folders."""
    site, blocked = tmp_path / "site", tmp_path / "blocked"
    wheel.extractall(site)
    for path in [blocked, *(module.with_name("__pycache__") for module in site.rglob("__init__.py"))]:
        path.touch()
    homes = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    environment = os.environ | dict.fromkeys(homes, str(blocked / "home")) | {"PYTHONPATH": str(site)}
    return lambda *arguments: python(*arguments, cwd=tmp_path, env=environment)


def test_the_wheel_holds_every_module_and_kernel_and_nothing_else(tree, wheel):
    expected = {f"{target}/{name}" for source, target in FOLDERS.items() for name in files_in(tree / source)}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_declares_a_command_that_runs(wheel, installed):
    (path,) = (name for name in wheel.namelist() if name.endswith("/entry_points.txt"))
    points = ConfigParser()
    points.read_string(wheel.read(path).decode())
    command = points["console_scripts"]["gpu-mifs"]
    done = installed("-c", f"import pkgutil, sys; sys.exit(pkgutil.resolve_name({command!r})())", "--help")
    assert done.stdout.startswith("usage: gpu-mifs")


def test_the_installed_package_finds_its_kernels(installed, tmp_path):
    code = "from gpu_mifs.backends.cuda import launch; print(*launch.signatures()); print(launch.__file__)"
    kernels, module = installed("-c", code).stdout.splitlines()
    assert Path(module).is_relative_to(tmp_path)
    assert kernels
    assert kernels.split() == list(signatures())


def test_numba_scores_with_no_folder_to_cache_in(installed, tmp_path):
    (tmp_path / "rows.csv").write_text("copy,noise,label\n" + "0,0,a\n0,1,a\n1,0,b\n1,1,b\n" * 5)
    options = "--target=label", "--backend=numba", "--output=scores.csv"
    done = installed("-m", "gpu_mifs", "score", "rows.csv", *options)
    rows = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert {row["feature"]: float(row["mi"]) for row in rows} == pytest.approx({"copy": 1, "noise": 0})
    assert "Warning" not in done.stderr
    assert not any(tmp_path.rglob("*.nbi"))
