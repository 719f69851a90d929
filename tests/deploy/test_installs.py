"""kglib in fresh environments outside the checkout: from a wheel, from a git URL, on Spark 3.5, and by its script."""

import sys

import pytest

from kglib.io.locations import LocalLocation
from tests.deploy.harness import ROOT, assert_same_predictions, run_arguments, succeed

pytestmark = pytest.mark.slow


def built_wheel(folder):
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("kglib-*.whl")
    return wheel


def git_url(_folder):
    return f"git+{ROOT.as_uri()}"  # the last commit, so the checkout must have no other changes


@pytest.mark.parametrize(("source", "release"), [(built_wheel, "3.5"), (git_url, "4")], ids=["wheel-3.5", "git-4"])
def test_an_installed_kglib_predicts_as_the_checkout(spark, source, release, example_files, local_run, tmp_path):
    programs = tmp_path / "environment" / "bin"
    succeed(sys.executable, "-m", "venv", programs.parent)
    succeed(programs / "pip", "install", "--no-compile", source(tmp_path), f"pyspark=={release}.*")
    printed = succeed(programs / "kglib", *run_arguments(example_files, "run"), folder=tmp_path)
    assert "WARN" not in printed and "Warning" not in printed, printed
    assert_same_predictions(spark, LocalLocation(tmp_path / "run"), local_run)


def test_the_script_makes_its_environment_from_any_folder(tmp_path):
    (tmp_path / "link.sh").symlink_to(ROOT / "spark-submit.sh")
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the working folder was imported')")
    variables = {"KGLIB_VENV": str(tmp_path / "environment"), "PYTHON": sys.executable}
    assert "Installing" in succeed("./link.sh", "--help", folder=tmp_path, variables=variables)
    printed = succeed("./link.sh", "--master", "local[1]", "--", "doctor", folder=tmp_path, variables=variables)
    assert "on local[1]" in printed
    assert all(line.startswith("ok ") for line in printed.splitlines()), printed
