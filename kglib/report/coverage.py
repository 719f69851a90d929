"""Says what a run's two lists looked at."""

from collections.abc import Mapping
from typing import Any

NEARLY_ALL = 0.995  # a sample cannot show that a screen misses nothing


def coverage_sentences(coverage: Mapping[str, float | None]) -> list[str]:
    """One for the gaps and one for the stored facts, of those that the job has looked at."""
    sentences = []
    if "gaps_asked" in coverage:
        asked = f"Asked all {coverage['gaps_asked']:,} plausible gaps"
        if coverage["gaps_plausible"] is None:
            asked = f"Asked {coverage['gaps_asked']:,} gaps, under the cap of predict.budget"
        sentences.append(asked + _screened(coverage, "gaps", "gaps_asked_in_full", "likeliest"))
    if "facts_judged" in coverage:
        judged = f"Judged all {coverage['facts_stored']:,} stored facts"
        if coverage["facts_judged"] != coverage["facts_stored"]:
            judged = f"Judged {coverage['facts_judged']:,} of {coverage['facts_stored']:,} stored facts"
        sentences.append(judged + _screened(coverage, "facts", "facts_judged_in_full", "most doubtful"))
    return sentences


def _screened(coverage: Mapping[str, Any], rows: str, in_full: str, wanted: str) -> str:
    recall, carried = coverage[f"{rows}_recall"], coverage[f"{rows}_carried_over"]
    if recall is None:
        return "."
    share = "nearly all" if recall >= NEARLY_ALL else f"about {recall:.0%}"
    passed = f"; a screen passed {coverage[in_full] + carried:,} to the full model, among them {share} of the {wanted}."
    return f"{passed} Of those, {carried:,} keep an earlier night's verdict: nothing to list." if carried else passed
