"""A signal from outside the package, as docs/architecture.md shows it."""

import json
import random
import re
from pathlib import Path

import pandas as pd
import pytest

from kglib import Completer, Model
from kglib.errors import RunError
from kglib.ranking.model import SharedModel
from kglib.signals import SIGNALS

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()


@pytest.fixture
def own_signal():
    built_in = list(SIGNALS)
    [program] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(program, {})
    yield
    SIGNALS[:] = built_in


def test_its_feature_reaches_the_reranker_and_the_evidence(spark, tmp_path, own_signal):
    SIGNALS[-1].shortlist_width = 0  # so that only the re-ranker can tell the answer
    draw = random.Random(0)
    words = sorted({"".join(draw.choices("abcdefgh", k=6)) for _ in range(80)})
    facts = [(f"{word} {number}", "member_of", f"{word} club") for word in words for number in range(8)]
    test = draw.sample(facts, 40)
    known = [fact for fact in facts if fact not in test] + [(head, "type", "person") for head, _, _ in test]
    Completer(spark).fit(pd.DataFrame(known, columns=["head", "relation", "tail"]), path=tmp_path / "run")
    model = Model.open(tmp_path / "run")
    stored = json.loads(next(tmp_path.glob("run/model-*/shared.json")).read_text())
    assert "same_first_word" in stored["manifest"]["features"]
    assert "same_first_word" in stored["ranker"]["features"]
    answers = [model.ask(head, "member_of", "?")[0] for head, _, _ in test]
    assert sum(answer.tail == tail for answer, (_, _, tail) in zip(answers, test, strict=True)) >= 36
    assert sum("begin with the same word" in answer.evidence for answer in answers) >= 36
    SIGNALS.pop()
    with pytest.raises(RunError, match="the signal 'first_words'"):
        Model.open(tmp_path / "run").ask(test[0][0], "member_of", "?")


@pytest.mark.parametrize("part", ["manifest", "ranker", "corrections"])
def test_a_model_with_an_unknown_feature_is_refused_by_name(example_run, part):
    stored = json.loads(next(example_run.path.glob("model-*/shared.json")).read_text())
    stored[part]["features"].append("shoe_size")
    with pytest.raises(RunError, match="the feature 'shoe_size'"):
        SharedModel.from_json(stored)
