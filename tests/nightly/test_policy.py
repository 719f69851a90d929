from datetime import UTC, datetime, timedelta

import pytest

from kglib.nightly.policy import dump_objections, graph_objections, model_objections, reason_to_retrain
from kglib.store.settings import NightlySettings

LIMITS = NightlySettings()
TRAINED = datetime(2030, 1, 1, tzinfo=UTC)
SIZES = {"large": 900_000, "middling": 100_000, "rare": 1000, "stray": 2}


@pytest.mark.parametrize(
    ("fingerprint", "days", "sizes", "reason"),
    [
        ("same", 6.9, {"large": 990_000, "another stray": 3}, None),
        ("other", 0, {}, "settings have changed"),
        ("same", 7, {}, "7.0 days old"),
        ("same", 0, {"new": 50}, "does not know 'new'"),
        ("same", 0, {"large": 840_000, "middling": 160_000}, "changed by 12%"),
    ],
)
def test_when_to_retrain(fingerprint, days, sizes, reason):
    model = {"fingerprint": "same", "trained": TRAINED.isoformat()}
    found = reason_to_retrain(model, fingerprint, SIZES, SIZES | sizes, TRAINED + timedelta(days), LIMITS)
    assert reason in found if reason else found is None


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ({"large": 860_000, "stray": 0, "rare": 500}, []),
        ({"large": 840_000}, ["shrank from 1,001,002 to 941,002"]),
        ({"rare": 0}, ["'rare' (1,000 facts, now 0)"]),
        ({"large": 2_000_000, "middling": 40_000}, ["'middling'"]),
    ],
)
def test_which_graphs_the_gate_refuses(sizes, words):
    tonight = {name: count for name, count in (SIZES | sizes).items() if count}
    assert all(word in text for word, text in zip(words, graph_objections(SIZES, tonight, LIMITS), strict=True))


@pytest.mark.parametrize(
    ("queries", "mrr", "live_mrr", "words"),
    [
        (10_000, 0.49, 0.5, []),
        (10_000, 0.48, 0.5, ["max_mrr_drop"]),
        (100, 0.45, 0.5, []),
        (10_000, 0.38, 0.38, ["max_quality_loss"]),
        (0, 0.0, 0.0, []),
    ],
)
def test_which_models_the_gate_refuses(queries, mrr, live_mrr, words):
    tonight, last_night = {"queries": queries, "mrr": mrr, "live_mrr": live_mrr}, {"queries": 10_000, "mrr": 0.5}
    assert all(word in text for word, text in zip(words, model_objections(tonight, last_night, LIMITS), strict=True))


@pytest.mark.parametrize(
    ("lines", "unterminated", "refused"), [(99, ["a.tsv"], True), (99, [], False), (100, ["a.tsv"], False)]
)
def test_a_dump_is_refused_if_it_has_both_shrunk_and_no_last_line_end(lines, unterminated, refused):
    assert bool(dump_objections({"lines": 100}, {"lines": lines, "unterminated": unterminated})) == refused
