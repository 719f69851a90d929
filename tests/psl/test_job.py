import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.psl_models import public_model
from kglib.errors import RuleError
from kglib.psl import parse_rules
from kglib.psl.model_data import DataReader
from kglib.psl.model_file import read_model
from kglib.workflows.psl import solve_model


def write_model(folder, rules, predicates, **more):
    (folder / "model.json").write_text(json.dumps({"rules": rules, "predicates": predicates, **more}))
    return folder / "model.json"


def values_in(file):
    return {tuple(row[:-1]): float(row[-1]) for row in (line.split("\t") for line in file.read_text().splitlines())}


def test_solve_explain_and_start_again(cli, tmp_path):
    (tmp_path / "rules.psl").write_text("3: Friends(A, B) & Smokes(A) -> Smokes(B) ^2\n1: !Smokes(A) ^2\n")
    (tmp_path / "smokes.txt").write_text("Ann Lee\t0.8\n")
    pq.write_table(pa.table({"who": ["Ann Lee"], "whom": ["Bob"]}), tmp_path / "friends.parquet")
    smokes = {"observations": ["smokes.txt"], "targets": [["Bob"], ["Cy"]]}
    model = write_model(tmp_path, "rules.psl", {"Friends/2": {"observations": ["friends.parquet"]}, "Smokes/1": smokes})
    out = tmp_path / "out"
    code, printed = cli("psl", model, "--out", out, "--explain", "smokes(Bob)")
    assert code == 0, printed
    assert values_in(out / "SMOKES.txt") == pytest.approx({("Bob",): 0.6, ("Cy",): 0}, abs=1e-5)
    assert "up         1.2  Friends('Ann Lee', 'Bob') & Smokes('Ann Lee') -> Smokes('Bob')" in printed
    report = json.loads((out / "report.json").read_text())
    assert report["converged"] and report["iterations"] and report["objective"] == pytest.approx(0.48)

    assert cli("psl", model, "--out", out, "--start", out, "--format", "parquet")[0] == 0
    assert json.loads((out / "report.json").read_text())["iterations"] < report["iterations"]
    assert max(pq.read_table(out / "SMOKES.parquet")["value"].to_pylist()) == pytest.approx(0.6, abs=1e-5)
    assert not (out / "SMOKES.txt").exists()


def test_partition_folders_are_columns_and_quotes_belong_to_a_constant(tmp_path):
    pq.write_to_dataset(pa.table({"who": ["a", '"b, c"'], "value": [0, 1]}), tmp_path / "seen", ["value"])
    (tmp_path / "targets.txt").write_text('a\t0.5\n"b, c"\t0.5\n')
    predicates = {"Seen/1": {"observations": ["seen"]}, "True/1": {"targets": ["targets.txt"]}}
    solve_model(None, write_model(tmp_path, ["1: Seen(A) = True(A) ^2"], predicates), tmp_path / "out")
    assert values_in(tmp_path / "out" / "TRUE.txt") == pytest.approx({("a",): 0, ('"b, c"',): 1}, abs=1e-4)


def test_a_warm_start_leaves_an_untouched_target_its_own_value(tmp_path):
    predicates = {"Seen/1": {"observations": [["a"]]}, "True/1": {"targets": [["a"]]}}
    solve_model(None, write_model(tmp_path, ["1: Seen(A) -> True(A) ^2"], predicates), tmp_path / "first")
    predicates["True/1"]["targets"].append(["b", 0.25])
    model = write_model(tmp_path, ["1: Seen(A) -> True(A) ^2"], predicates)
    solve_model(None, model, tmp_path / "out", start=tmp_path / "first")
    assert values_in(tmp_path / "out" / "TRUE.txt")["b",] == 0.25


def test_a_blank_path_names_no_data(tmp_path):
    (tmp_path / "m.psl").write_text("1: !P(A)")
    (tmp_path / "m.data").write_text("predicates:\n  P/1: open\nobservations:\n  P:\n")
    assert read_model(tmp_path / "m.psl").predicates[0].observations.entries("infer") == []


def test_weights_are_learned_on_one_split_and_used_on_the_other(cli, tmp_path):
    def split(learn, infer):
        return {"learn": [[number, learn(number)] for number in range(40)], "infer": infer}

    predicates = {
        "Good/1": {"observations": split(lambda number: number % 2, [[101, 1]])},
        "Noisy/1": {"observations": split(lambda number: number // 2 % 2, [[100, 1]])},
        "True/1": {"targets": split(lambda _: 0, [[100], [101]]), "truth": split(lambda number: number % 2, [])},
    }
    rules = ["0.1: Good(A) -> True(A) ^2", "1: Noisy(A) -> True(A) ^2", "0.5: !True(A) ^2"]
    model = write_model(tmp_path, rules, predicates, options={"runtime.db.intids": True})
    code, printed = cli("psl", model, "--out", tmp_path / "out")
    assert code == 0, printed
    good, noisy, _ = parse_rules((tmp_path / "out" / "learned.psl").read_text())
    values = values_in(tmp_path / "out" / "TRUE.txt")
    assert good.weight > 2 * noisy.weight and values["101",] > 0.5 > values["100",]
    again = write_model(tmp_path, "out/learned.psl", predicates, options={"runtime.learn": False})
    assert "would replace the rules" in cli("psl", again, "--out", tmp_path / "out")[1]


def test_sums_and_filters_mean_what_they_do_in_the_reference(tmp_path):
    """The expected values are reference PSL 2.4's."""
    rules = [
        "1: Likes(A, +B) / |B| = Happy(A) ^2",
        "1: Picks(A, +B) <= 1 ^2 {B: Red(B) || Big(B)}",
        "0.5: Picks(A, B) = 1 ^2",
        "1: Picks(A, +B) / |B| <= 0.2 ^2 {B: !Red(B)}",
        "1: Red(B) + Big(B) <= Nice(B) ^2",
        "0.3: !Nice(B) ^2",
    ]
    predicates = {
        "Likes/2": {"observations": [["a", "x"], ["a", "y", 0.5], ["b", "z"]]},
        "Red/1": {"observations": [["x"], ["y", 0.3]]},
        "Big/1": {"observations": [["y", 0.2], ["z"]]},
        "Happy/1": {"targets": [["a"], ["b"]]},
        "Picks/2": {"targets": [["a", thing] for thing in "wxyz"]},
        "Nice/1": {"targets": [[thing] for thing in "xyz"]},
    }
    solve_model(None, write_model(tmp_path, rules, predicates), tmp_path / "out")
    expected = {"HAPPY": [0.5, 0.333], "NICE": [0, 0.385, 0], "PICKS": [0.627, 0.643, 0.535, 0.519]}
    for name, values in expected.items():
        assert list(values_in(tmp_path / "out" / f"{name}.txt").values()) == pytest.approx(values, abs=2e-3)


@pytest.mark.parametrize("on_spark", [False, True])
def test_files_as_people_save_them(request, tmp_path, on_spark):
    files = {
        "clean.txt": b"a\tb\t0.5\nc\td\n",
        "windows.txt": b"\xef\xbb\xbfa\tb\t0.5\r\n\r\n\t\t\r\n c \td\t\r\n",
        "comma.csv": b'"a",b,0.5\nc,"d",\n',
        "quoted.txt": b'"a"\t"b"\t"0.5"\n"c"\t"d"\n',
        "semicolon.txt": b"a;b;0.5\nc;d",
        "space [1].txt": b"a b 0.5\nc d\n",
        "packed.txt.gz": gzip.compress(b"a\tb\t0.5\nc\td\n"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    model = read_model(write_model(tmp_path, [], {"P/2": {"observations": list(files)}}))
    [predicate] = DataReader(model, request.getfixturevalue("spark") if on_spark else None).predicates("infer")
    rows = sorted(tuple(row.values()) for row in predicate.observations.collect().to_pylist())
    assert rows == [("a", "b", "0.5")] * len(files) + [("c", "d", None)] * len(files)


@pytest.mark.parametrize("line", [b"c\td\tyes", b"c\td\t1\t1", b"caf\xe9\td"])
def test_a_bad_row_is_named_with_its_line(cli, tmp_path, line):
    (tmp_path / "p.txt").write_bytes(b"a\tb\n\n" + line)
    model = write_model(tmp_path, ["1: !P(A, B)"], {"P/2": {"targets": ["p.txt"]}})
    code, printed = cli("psl", model, "--out", tmp_path / "out")
    assert code == 4 and "p.txt, line 3" in printed and not (tmp_path / "out").exists()


def test_missing_targets_may_be_skipped_and_a_tab_cannot_be_written(cli, tmp_path):
    predicates = {"Seen/1": {"observations": [["a\tb"], ["unlisted"]]}, "P/1": {"targets": [["a\tb"]]}}
    model = write_model(tmp_path, ["1: Seen(A) -> P(A)"], predicates, options={"pam.throw": False})
    code, printed = cli("psl", model, "--out", tmp_path / "out")
    assert code == 5 and "use --format parquet" in printed and not list(tmp_path.glob("out/*"))


def test_a_folder_of_other_files_is_left_alone(cli, tmp_path):
    model = write_model(tmp_path, ["1: !P(A)"], {"P/1": {"targets": [["a"]]}})
    code, printed = cli("psl", model, "--out", tmp_path)
    assert code == 5 and "model.json" in printed


def test_simple_acquaintances(cli, shared_data, tmp_path):
    code, printed = cli("psl", public_model("simple-acquaintances", shared_data, tmp_path), "--out", tmp_path / "out")
    assert code == 0, printed
    knows = values_in(tmp_path / "out" / "KNOWS.txt")
    assert len(knows) == 118 and "Not honoured" in printed and "the evaluations of Knows/2" in printed
    assert max(abs(value - knows.get(pair[::-1], value)) for pair, value in knows.items()) < 1e-3
    assert json.loads((tmp_path / "out" / "report.json").read_text())["converged"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("Room 1\nRoom 0\n", [("Room 1", None), ("Room 0", None)]),
        ("Lee, Ann\n#tag\n", [("Lee, Ann", None), ("#tag", None)]),
        ("Ann 0.5\nBob\n", [("Ann", "0.5"), ("Bob", None)]),
        ("Ann Lee,1\n", [("Ann Lee", "1")]),
        ('"Ann"\n"Bob"\n', [("Ann", None), ("Bob", None)]),
    ],
)
def test_a_list_of_single_names_is_split_only_before_a_value(tmp_path, content, rows):
    (tmp_path / "p.txt").write_text(content)
    model = read_model(write_model(tmp_path, [], {"P/1": {"observations": ["p.txt"]}}))
    found = DataReader(model, None).predicates("infer")[0].observations.collect()
    assert [tuple(row.values()) for row in found.to_pylist()] == rows


def test_the_job_on_spark_writes_the_same(spark, tmp_path, monkeypatch):
    (tmp_path / "smokes.txt").write_text("7\t0.8\n")
    pq.write_table(pa.table({"who": [7, 7], "whom": [10, 9]}), tmp_path / "friends.parquet")
    smokes = {"observations": ["smokes.txt"], "targets": [[10], [9], [11, 0.25]]}
    predicates = {"Friends/2": {"observations": ["friends.parquet"]}, "Smokes/1": smokes}
    rules = ["3: Friends(A, B) & Smokes(A) -> Smokes(B) ^2", "1: Friends(A, B) -> !Smokes(B) ^2"]
    model = write_model(tmp_path, rules, predicates, options={"runtime.db.intids": True})
    assert solve_model(spark, model, tmp_path / "here").solution.values("Smokes").where("value > 0.5").count() == 2
    monkeypatch.setenv("KGLIB_ENGINE", "spark")
    assert solve_model(spark, model, tmp_path / "there").solution.results.spark is spark
    assert (tmp_path / "here" / "SMOKES.txt").read_text() == (tmp_path / "there" / "SMOKES.txt").read_text()
    assert list(values_in(tmp_path / "there" / "SMOKES.txt").items())[::2] == [
        (("9",), pytest.approx(0.6, abs=1e-4)),
        (("11",), 0.25),
    ]


DATA_FILE = """\
# As PSL 2.3's examples write it.
predicates:
   Near/2: [closed, block]
   Wet:
      - open
      - types:
         - UniqueStringID

observations:
   near:
      - ../data/near.txt
      - ../data/more.txt
   Wet : ../data/wet.txt

targets:
   Wet : ../data/targets.txt

truth:
   Wet : ../data/truth.txt
"""


@pytest.fixture
def old_model(tmp_path, monkeypatch):
    files = {"near": "a\tb\n", "more": "a\tc\t0.5\n", "wet": "a\t1\n", "targets": "b\nc\n", "truth": "b\t1\nc\t0\n"}
    for folder in ("data", "cli"):
        (tmp_path / folder).mkdir()
    for name, content in files.items():
        (tmp_path / "data" / f"{name}.txt").write_text(content)
    (tmp_path / "cli" / "wet.psl").write_text("1: Near(A, B) & Wet(A) -> Wet(B) ^2\n1: !Wet(A) ^2\n")
    (tmp_path / "cli" / "wet-eval.data").write_text(DATA_FILE)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cli" / "wet-eval.data"


@pytest.mark.parametrize("model", ["cli/wet.psl", "cli/wet-eval.data", "cli/wet.psl --data cli/wet-eval.data"])
def test_a_model_of_psl_2_3_runs(cli, old_model, tmp_path, model):
    code, printed = cli("psl", *model.split(), "--out", "out")
    assert code == 0, printed
    assert values_in(tmp_path / "out" / "WET.txt") == pytest.approx({("b",): 0.5, ("c",): 0.25}, abs=1e-4)


def test_a_model_of_psl_2_3_learns_first_if_asked(old_model, tmp_path):
    learned = solve_model(None, "cli/wet.psl", "out", learn=old_model)
    assert learned.rules[0].weight > 1 and (tmp_path / "out" / "learned.psl").exists()
    assert values_in(tmp_path / "out" / "WET.txt")["b",] > 0.51


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- open", "- closed", "targets of Wet, which is closed"),
        ("- open", "- block", "neither open nor closed"),
        ("block]", "blok]", "unknown property 'blok'"),
        ("truth:", "truths:", "Did you mean 'truth'"),
        ("   near:", "   far:", "observations of far, which is not among"),
        ("truth:", "targets:", "a key stands twice"),
        ("Near/2: [closed, block]", "Near/2: [closed", "line 4"),
        ("Near/2: [closed, block]", "Near/2: {implementation: my.Distance}", "my.Distance"),
    ],
)
def test_mistakes_in_a_data_file_are_named(old_model, old, new, message):
    old_model.write_text(DATA_FILE.replace(old, new))
    with pytest.raises(RuleError, match=message):
        read_model(old_model)


def test_a_small_model_needs_no_spark(tmp_path):
    model = write_model(tmp_path, ["1: P(A) >= 0.5"], {"P/1": {"targets": [["a"]]}})
    check = f"""if True:
        import sys, kglib.psl.settings
        assert not {{'numba', 'lark'}} & set(sys.modules)
        import scipy.linalg  # Numba loads it, and in older releases it loads scipy.sparse
        avoidable = {{'pyspark', 'scipy.sparse'}} - set(sys.modules)
        from kglib.cli import jobs
        jobs.main(['psl', {str(model)!r}, '--out', {str(tmp_path / "out")!r}], standalone_mode=False)
        assert 'pyspark' in avoidable and not avoidable & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", check], check=True)
    assert values_in(tmp_path / "out" / "P.txt")["a",] >= 0.4999
