import pytest

from kglib.io.locations import LocalLocation
from tests.deploy.harness import SUBMIT, live_run, nightly_arguments, run_arguments, succeed


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    from kglib.example import world

    folder, example = tmp_path_factory.mktemp("example"), world()
    for split in ("train", "valid", "test"):
        rows = ("\t".join(triple) + "\n" for triple in getattr(example, split))
        (folder / f"{split}.tsv").write_text("".join(rows), encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def local_run(example_files, tmp_path_factory):
    """What `run` writes in local mode."""
    out = tmp_path_factory.mktemp("local") / "run"
    succeed(*SUBMIT, *run_arguments(example_files, out))
    return LocalLocation(out)


@pytest.fixture(scope="session")
def local_nightly(example_files, tmp_path_factory):
    """The run that `nightly` publishes in local mode."""
    store = tmp_path_factory.mktemp("local") / "store"
    succeed(*SUBMIT, *nightly_arguments(example_files, store))
    return live_run(LocalLocation(store))
