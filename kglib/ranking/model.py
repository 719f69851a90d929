"""The part of a model that all relations share, and its stored form with the manifest."""

from dataclasses import asdict, dataclass, field
from typing import Any

from kglib.errors import RunError
from kglib.ranking.calibration import Calibration
from kglib.ranking.features import layout_of
from kglib.ranking.forest import Forest, columns_of, forest_of
from kglib.signals import SIGNALS, Signal

FORMAT = 2

# What a candidate's strength is corrected by, and whether more of it can only raise (1) or lower (-1) the strength.
# The first three come from the ranker. One that no signal of the model has is 0.
STRENGTH_FEATURES = {
    **{"own_strength": 0, "query_strength": 0, "own_share": 0},
    **dict.fromkeys(["confidence_best", "confidence_second", "confidence_any", "confidence_1", "implied"], 1),
    **dict.fromkeys(["asker_rule_best", "asker_rule_among_answered", "answer_rule_best"], 1),
    **dict.fromkeys(["asker_degree", "degree", "log_facts", "log_answers", "log_askers", "best_rule"], 0),
}


def _no_trees() -> Forest:
    return forest_of([])


@dataclass(frozen=True)
class SharedModel:
    """The trees, the calibration, and the signals that feed them."""

    vocabulary: list[str]  # the relations' names, by the ids that the stored paths use
    signals: tuple[type[Signal], ...]
    weight_names: tuple[str, ...]  # the features of each relation's stored `feature_weights`, in order
    alpha: float = 0.0  # of HiRi's fusion
    ranker: Forest = field(default_factory=_no_trees)  # corrects the shortlist's scores
    rate: Forest = field(default_factory=_no_trees)  # the log of a query's expected held-out answers
    rate_prior: float = 1.0  # the weight in the rate of the Good-Turing estimate
    log_held_share: float = 0.0  # of the facts that the rate counts, for each stored one
    corrections: Forest = field(default_factory=_no_trees)  # turn scores into strengths
    calibration: Calibration = field(default_factory=Calibration)

    def to_json(self) -> dict[str, Any]:
        """The `manifest` names the signals and features, and is checked on loading."""
        names = layout_of(self.signals).names
        return {
            "format": FORMAT,
            "manifest": {
                "signals": [signal.name for signal in self.signals],
                "features": names,
                "shortlist_features": self.weight_names,
            },
            "vocabulary": self.vocabulary,
            "alpha": self.alpha,
            "rate_prior": self.rate_prior,
            "log_held_share": self.log_held_share,
            "calibration": asdict(self.calibration) | {"stated_share": None},
            "ranker": self.ranker.to_json(names),
            "rate": self.rate.to_json(names),
            "corrections": self.corrections.to_json(list(STRENGTH_FEATURES)),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SharedModel":
        """A model with a signal or a feature that this kglib lacks is refused by its name."""
        if stored["format"] != FORMAT:
            raise RunError(f"The model has format {stored['format']}, from a later kglib; upgrade kglib.")
        manifest, known = stored["manifest"], {signal.name: signal for signal in SIGNALS}
        for name in manifest["signals"]:
            if name not in known:
                raise RunError(
                    f"The model uses the signal {name!r}; append it to kglib.signals.SIGNALS, or train again."
                )
        signals = tuple(known[name] for name in manifest["signals"])
        layout = layout_of(signals)
        columns_of(manifest["features"], layout.names)
        for name in set(layout.shortlist_names) - set(manifest["shortlist_features"]):
            raise RunError(
                f"The model was trained without the feature {name!r}, which its signals now have; train again."
            )
        return cls(
            vocabulary=stored["vocabulary"],
            signals=signals,
            weight_names=tuple(manifest["shortlist_features"]),
            alpha=stored["alpha"],
            ranker=Forest.from_json(stored["ranker"], layout.names),
            rate=Forest.from_json(stored["rate"], layout.names),
            rate_prior=stored["rate_prior"],
            log_held_share=stored["log_held_share"],
            corrections=Forest.from_json(stored["corrections"], list(STRENGTH_FEATURES)),
            calibration=Calibration(**stored["calibration"]),
        )
