import pytest

from kglib.errors import OutputError
from kglib.io.locations import locate
from kglib.io.outputs import replacing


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
