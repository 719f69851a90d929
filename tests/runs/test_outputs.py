import os

import pytest

from kglib.errors import OutputError
from kglib.io.locations import locate
from kglib.io.outputs import replacing, result_files


def write(folder, name):
    with replacing(locate(folder)) as staging:
        (staging / name).write_bytes(b"result")


def test_a_result_replaces_the_one_before_it(tmp_path):
    write(tmp_path, "first")
    write(tmp_path, "second")
    assert [file.name for file in locate(tmp_path).data_files()] == ["second"]


def test_someone_elses_file_is_refused_and_kept(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(OutputError, match=r"thesis\.tex"):
        write(tmp_path, "first")
    assert (tmp_path / "thesis.tex").read_text() == "years of work"


def test_a_failed_job_leaves_the_earlier_result(tmp_path):
    write(tmp_path, "first")
    with pytest.raises(ZeroDivisionError), replacing(locate(tmp_path)) as staging:
        (staging / "second").write_bytes(bytes(1 // 0))
    assert [file.name for file in locate(tmp_path).data_files()] == ["first"]


@pytest.mark.parametrize("edit", [b"RESULT", b"result, and a note"])
@pytest.mark.parametrize("name", ["table.tsv", "values.parquet/part-0.parquet"])
def test_an_edited_result_is_refused_and_kept(tmp_path, name, edit):
    write(tmp_path, name)
    write(tmp_path, name)
    (tmp_path / name).write_bytes(edit)
    with pytest.raises(OutputError, match=f"{name} was changed"):
        write(tmp_path, name)
    assert (tmp_path / name).read_bytes() == edit
    (tmp_path / name).unlink()
    write(tmp_path, name)


def test_an_edit_made_while_the_job_runs_is_kept_too(tmp_path):
    write(tmp_path, "table.tsv")
    with pytest.raises(OutputError, match="was changed"), replacing(locate(tmp_path)) as staging:
        (staging / "table.tsv").write_bytes(b"newer")
        (tmp_path / "table.tsv").write_text("mine")
    assert (tmp_path / "table.tsv").read_text() == "mine"


def test_of_two_jobs_at_once_only_the_later_result_stays(tmp_path):
    with replacing(locate(tmp_path)) as staging:
        write(tmp_path, "sooner")
        (staging / "later").write_bytes(b"result")
    assert [file.name for file in locate(tmp_path).data_files()] == ["later"]


def test_a_result_of_format_1_counts_as_edited_if_it_is_newer_than_its_marker(stored):
    folder = stored / "run" / "predictions"
    (file,) = folder.glob("part-*")
    marked = (folder / "_kglib.json").stat().st_mtime
    os.utime(file, (marked + 60, marked + 60))
    with pytest.raises(OutputError, match=file.name):
        write(folder, "newer")
    os.utime(file, (marked, marked))
    write(folder, "newer")
    assert not file.exists()


def test_a_result_is_read_as_it_was_written_or_not_at_all(tmp_path):
    write(tmp_path, "first")
    (tmp_path / "stray").write_text("mine")
    assert [file.name for file in result_files(locate(tmp_path))] == ["first"]
    (tmp_path / "first").unlink()
    with pytest.raises(OutputError, match="first is missing"):
        result_files(locate(tmp_path))
