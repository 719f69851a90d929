"""The README's examples, as written. The test command's own set-up runs in CI; `spark-submit.sh` has its own tests."""

import re
import shlex
from pathlib import Path

README = (Path(__file__).parents[2] / "README.md").read_text()
MANUAL = (Path(__file__).parents[2] / "docs" / "jobs.md").read_text()


def test_the_commands(cli, tsv, facts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tsv(sorted(facts), "facts.tsv")
    commands = re.findall(r"^kglib (.*)", "\n".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL)), re.MULTILINE)
    assert len(commands) == 3
    for command in commands:
        code, printed = cli(
            *(tmp_path / word if word in ("facts.tsv", "my-run", "suspects") else word for word in shlex.split(command))
        )
        assert code == 0, printed
    assert len((tmp_path / "verdicts" / "table.tsv").read_text().splitlines()) == 1 + len(facts)
    assert (tmp_path / "my-run" / "report.html").exists()


def test_the_python_example(spark, capsys):
    [program] = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    exec(program, {"spark": spark})
    assert "(right " in capsys.readouterr().out


def test_the_example_without_spark(example_run, capsys):
    [program] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(program.replace("kglib-run", str(example_run)), {})
    assert "Hana Rowan —" in capsys.readouterr().out
