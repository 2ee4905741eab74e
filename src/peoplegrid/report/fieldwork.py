"""The checks of how a survey was drawn and fielded, which no validation on its own clusters can make."""

from collections.abc import Iterator
from typing import Any

from peoplegrid.core.findings import some
from peoplegrid.language import stored
from peoplegrid.language.message import Message
from peoplegrid.query.verdict import Finding
from peoplegrid.report.grading import SurveyFinding, graded

# Of clusters drawn and of all weight, for a stratum to be judged alone.
FEWEST_IN_STRATUM, LEAST_STRATUM_SHARE = 5, 0.02
DOUBTS = {  # by kind, in words that name no cluster and give no figure
    "sample": stored("The sample is unlike the map, as one that was drawn by size and has no weights is."),
    "outlines": stored("The clusters' outlines fit the settlement map badly."),
    "layers": stored("A layer seems to have been made from the survey's own counts."),
    "inputs": stored("A warning about the inputs puts the total in doubt."),
}


def doubts(warnings: list[tuple[str, str]]) -> Iterator[SurveyFinding]:
    """`warnings` are those of `Findings.doubts`."""
    question = stored("Do the sample and the inputs support the total?")
    rule = stored("Caution for each warning that puts the total in doubt.")
    for kind, said in warnings:
        answer = said if isinstance(said, Message) else stored("Warning: {said}").format(said=said)
        yield SurveyFinding(question, "caution", answer, rule, DOUBTS[kind])
    if not warnings:
        answer = stored("No fault was found in the sample, its outlines, or the units and origin of the layers.")
        yield SurveyFinding(question, "pass", answer, rule, answer)


def response(strata: list[dict[str, Any]]) -> SurveyFinding:
    """`strata` are the rows of `response_by_stratum`."""
    rate = sum(one["share"] * one["rate"] for one in strata)
    drawn, counted = (sum(one[key] for one in strata) for key in ("drawn", "counted"))
    judged = [one for one in strata if one["drawn"] >= FEWEST_IN_STRATUM and one["share"] >= LEAST_STRATUM_SHARE]
    low = [one["stratum"] for one in judged if one["rate"] < 0.5 and len(strata) > 1]
    answer = stored(
        "Of {drawn:,} clusters that were drawn, {counted:,} were counted: a weighted response of {rate:.0%}."
    )
    if low:
        answer = stored(
            "Of {drawn:,} clusters that were drawn, {counted:,} were counted: a weighted response of {rate:.0%}. It is "
            "under half in {strata}. Places that could not be reached are taken to be like those that could."
        )
    return SurveyFinding(
        stored("Were the clusters that were drawn counted?"),
        graded(fails=rate < 0.5, warns=rate < 0.85 or bool(low)),
        answer.format(drawn=drawn, counted=counted, rate=rate, strata=some(low)),
        stored("Caution if the response rate is below 85%, or below half in a stratum; fails if it is below half."),
        stored("Many clusters that were drawn were not counted, and they may differ from those that were."),
    )


def unvisited(paths: list[list[str]], *, advises: bool) -> Finding:
    """`advises` adds the remedy, which only the producer can apply."""
    answer: str = stored("Every region in which five or more clusters were to be expected has at least one.")
    if paths:
        answer = stored(
            "No cluster was counted in {regions}. Their population is estimated from other regions, with wider "
            "intervals."
        ).format(regions=", ".join("/".join(path) for path in paths))
    if paths and advises:
        answer = stored("{found} Count some clusters there, or give their known totals.").format(found=answer)
    rule = stored("Caution if a region has no cluster where five or more were to be expected.")
    return Finding(stored("Was every region visited?"), graded(warns=bool(paths)), answer, rule)


def outside_frame(share: float, *, advises: bool) -> Finding:
    answer = stored(
        "{share:.1%} of the estimated people live outside the sampling frame, where no cluster could be drawn. "
        "They count as extrapolated."
    ).format(share=share)
    warns = share > 0.05
    if warns and advises:
        answer = stored("{found} Complete `survey.frame`, or narrow `grid` to it.").format(found=answer)
    rule = stored("Caution if over 5% of the estimated population is outside the sampling frame.")
    return Finding(stored("Does the frame cover the map?"), graded(warns=warns), answer, rule)
