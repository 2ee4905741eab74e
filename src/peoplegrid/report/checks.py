"""How far to trust a run. The verdict follows from these rules alone, and the report prints each beside its result."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from peoplegrid.core.findings import some
from peoplegrid.language import ENGLISH, speaking, stored
from peoplegrid.language.message import Message
from peoplegrid.query.verdict import Finding, Grade, Verdict
from peoplegrid.report import fieldwork
from peoplegrid.report.facts import Facts
from peoplegrid.report.grading import SurveyFinding, graded
from peoplegrid.report.sites import HeldOutErrors


def judge(run: Facts, copy: Facts | None = None) -> Verdict:
    """The verdict of a run, or of its `copy` for publication, which keeps the grades and not the survey's figures."""
    of_survey = [found.withheld() if copy else found for found in _survey_findings(run)]
    counted = run.sites.counted
    findings = [
        Finding(_worded(found.question, counted), found.grade, _worded(found.answer, counted), found.rule)
        for found in (
            size(run.survey["clusters"], run.units),
            *of_survey,
            *_map_findings(copy or run, run.outside_frame),
        )
    ]
    if run.surveyed and run.config.projection:
        return Verdict(findings).for_dates([run.config.projection.target], run.surveyed)
    return Verdict(findings)


def _survey_findings(facts: Facts) -> list[SurveyFinding]:
    config, total = facts.config, facts.total
    findings = list(validation(facts.sites.errors, facts.units))
    if (sums := facts.table("validation/neighbours")) is not None:
        findings.append(neighbours(sums, facts.units))
    if total is not None and total.q025 == total.q975:  # all is counted: the model only spreads people within areas
        findings = [replace(found, grade="caution") if found.grade == "fail" else found for found in findings]
    if facts.sites.suspect_influence is not None and facts.sites.worst is not None:
        findings.append(suspects(facts.sites.suspect_influence, facts.sites.worst))
    if config.survey:
        is_placed = bool(facts.results and facts.results.store.squares) and not facts.is_textbook
        findings.append(unmapped(facts.survey["unmapped_share"], is_placed=is_placed))
        findings += fieldwork.doubts(facts.sites.doubts)
    if facts.survey["response"]:
        findings.append(fieldwork.response(facts.survey["response"]))
    # Given totals rightly pull the map's away from the survey's.
    is_fixed = config.known_totals or (config.projection and config.projection.totals)
    if facts.design_based and not is_fixed and facts.total_when_surveyed is not None:
        findings.append(agreement(facts.total_when_surveyed, facts.design_based))
        if facts.expansion:
            findings.append(agreement(facts.total_in_frame, facts.expansion, is_expansion=True))
    return findings


def _map_findings(facts: Facts, outside_frame: float | None) -> Iterator[Finding]:
    if facts.results and facts.total is not None:
        if facts.config.survey and facts.config.regions:
            yield fieldwork.unvisited(facts.results.store.unvisited, advises=not facts.is_public)
        if outside_frame is not None:
            yield fieldwork.outside_frame(outside_frame, advises=not facts.is_public)
        yield extrapolation(max(facts.total.extrapolated_share - (outside_frame or 0), 0))
        yield precision(facts.total)
        if facts.is_textbook:
            yield TEXTBOOK


def _worded(text: str, counted: str) -> str:
    """Only the English changes. A translation gets its own words for what is counted when it is made."""
    assert isinstance(text, Message)
    with speaking(ENGLISH, counted) as english:
        return Message.of(english.retell(text), text.template, text.values)


def _at_most(value: float, warns: float, fails: float, subject: str) -> tuple[Grade, str]:
    """The grade of a share, and its rule. A share that could not be worked out fails."""
    rule = stored("Caution if {subject} is above {warns:.0%}; fails above {fails:.0%}.")
    return graded(fails=not value <= fails, warns=value > warns), rule.format(subject=subject, warns=warns, fails=fails)


def size(n: int, units: str) -> Finding:
    few, enough = stored("The model learned from only {n:,} {units}."), stored("The model learned from {n:,} {units}.")
    return Finding(
        stored("Is there enough to learn from?"),
        graded(fails=n < 30 and units == "clusters", warns=n < 100),
        (few if n < 100 else enough).format(n=n, units=units),
        stored("Caution with fewer than 100 counts; a survey fails with fewer than 30."),
    )


def validation(errors: dict[str, HeldOutErrors], units: str) -> Iterator[SurveyFinding]:
    if not errors:
        answer = stored(
            "Validation was turned off: no prediction was compared with a count that the model had not seen."
        )
        rule = stored("A run is untested unless it is cross-validated on two or more folds.")
        yield SurveyFinding(stored("Was the model tested?"), "untested", answer, rule, answer)
    for scheme, found in errors.items():
        where = (
            stored("{units} that were held back").format(units=units)
            if scheme == "fold"
            else stored("regions left out")
        )
        off, margin = abs(found.bias), 2 * found.bias_se
        more = stored(
            "For {where}, the model predicted {off:.1%} more people than were counted; "
            "chance alone gives up to {margin:.1%}."
        )
        fewer = stored(
            "For {where}, the model predicted {off:.1%} fewer people than were counted; "
            "chance alone gives up to {margin:.1%}."
        )
        yield SurveyFinding(
            stored("Are predictions for {where} right on average?").format(where=where),
            graded(
                fails=not off - margin <= 0.1, warns=off - margin > 0.02 or margin > 0.2, notes=off > max(margin, 0.02)
            ),
            (more if found.bias > 0 else fewer).format(where=where, off=off, margin=margin),
            stored(
                "Bias is the gap between the predicted and the counted total, in per cent, and its margin is two "
                "standard errors. Caution if the bias exceeds its margin by 2 points, or the margin exceeds 20%; "
                "fails if the bias exceeds its margin by 10 points."
            ),
            stored("For {where}, predictions were not shown to be right on average.").format(where=where),
        )
        best = found.coverage + 2 * found.coverage_se
        yield SurveyFinding(
            stored("Do the intervals hold for {where}?").format(where=where),
            graded(fails=best < 0.85, warns=best < 0.93, notes=best < 0.95 and found.coverage < 0.93),
            stored(
                "For {where}, {share:.1%} of counts fell inside their 95% interval; chance alone moves that "
                "by up to {points:.1f} points."
            ).format(where=where, share=found.coverage, points=200 * found.coverage_se),
            stored(
                "Caution if the share of counts inside their 95% interval is more than two standard errors below 93%; "
                "fails if it is that far below 85%."
            ),
            stored("For {where}, too few counts fell inside their 95% interval.").format(where=where),
        )


def neighbours(sums: pd.DataFrame, units: str) -> SurveyFinding:
    """Judged by the worst size of group. Errors 1.35 times as large as expected leave 85% inside 95% intervals."""
    excess = sums.error_ratio / sums.error_ratio_by_chance
    is_large = (excess > 1) & (sums.error_ratio > 1.2)
    worst = sums.loc[(excess[is_large] if is_large.any() else excess).idxmax()]
    return SurveyFinding(
        stored("Do the intervals hold for sums of neighbouring {units}?").format(units=units),
        graded(fails=excess.max() > 1.35, warns=excess.max() > 1.15, notes=is_large.any()),
        stored(
            "In {groups:,.0f} sums of about {size:.0f} neighbouring {units} that were held back, errors "
            "were {error_ratio:.2f} times as large as the model expected; chance alone gives up to "
            "{error_ratio_by_chance:.2f}. {coverage_95:.0%} of the sums fell inside their 95% interval."
        ).format(**worst, units=units),
        stored(
            "The limit of chance is the size of error that 99% of the model's own draws stay below. Caution if the "
            "errors of sums of any size are above 1.15 times that limit; fails above 1.35 times."
        ),
        stored("Sums of neighbouring {units} erred more than the model expected.").format(units=units),
    )


def suspects(influence: float, worst: pd.DataFrame) -> SurveyFinding:
    """Most such counts are true, and to leave those out would lower the total. So a recount is all that is advised."""
    answer = stored("No count that is far above its prediction could move the total by more than 1%.")
    if influence > 0.01:
        answer = stored(
            "The counts of {ids} are far above their predictions, and make a difference of {influence:.1%} to the "
            "total. Check their forms, or count them again. Keep those that are right, or the total will be too low."
        ).format(ids=some(worst.id[worst.suspect]), influence=influence)
    return SurveyFinding(
        stored("Should any count be checked?"),
        graded(warns=influence > 0.15, notes=influence > 0.01),
        answer,
        stored("Caution if counts far above their predictions could together move the total by more than 15%."),
        stored("Some counts are far above their predictions, and could move the total."),
    )


def unmapped(share: float, *, is_placed: bool = False) -> SurveyFinding:
    """`is_placed` says whether the model maps people on land that has no exposure."""
    answer = stored("{share:.1%} of surveyed people were in clusters where the settlement map shows nothing.")
    rule: str
    if is_placed:
        grade = graded(warns=not share <= 0.1)
        rule = stored(
            "Caution if over 10% of the counted population is in clusters with no mapped settlement, since the model "
            "can place it only roughly."
        )
        answer = stored(
            "{share:.1%} of surveyed people were in clusters where the settlement map shows nothing. "
            "The model places such people on the unsettled land where it expects them."
        )
    else:
        subject = stored("the share of the counted population in clusters with no mapped settlement")
        grade, rule = _at_most(share, 0.02, 0.1, subject)
        if share > 0:
            answer = stored(
                "{share:.1%} of surveyed people were in clusters where the settlement map shows nothing. "
                "The total includes such people, but this run can only place them in settled cells."
            )
    question = stored("Are people whom the settlement map misses accounted for?")
    concern = stored("Many of the surveyed people were in clusters where the settlement map shows nothing.")
    return SurveyFinding(question, grade, answer.format(share=share), rule, concern)


def extrapolation(share: float) -> Finding:
    grade, rule = _at_most(
        share, 0.05, 0.25, stored("the share of the population in cells unlike any that was counted")
    )
    answer = stored("{share:.1%} of the estimated people live in cells unlike any that the model learned from.")
    return Finding(stored("Is the map like the places that were counted?"), grade, answer.format(share=share), rule)


def precision(total: pd.Series) -> Finding:
    margin = (total.q975 - total.q025) / 2 / total["mean"]
    grade, rule = _at_most(margin, 0.25, 1, stored("half the width of the total's interval, relative to the total,"))
    answer = stored("The total's interval is ±{margin:.1%} of the estimate.").format(margin=margin)
    return Finding(stored("Is the total precise?"), grade, answer, rule)


def agreement(total: pd.Series, design: dict[str, float], *, is_expansion: bool = False) -> SurveyFinding:
    gap, inside = total["mean"] / design["estimate"] - 1, design["q025"] <= total["mean"] <= design["q975"]
    above = stored("The model's total is {gap:.1%} above {estimate}, and {where}.")
    below = stored("The model's total is {gap:.1%} below {estimate}, and {where}.")
    estimate = stored("the survey's expansion estimate") if is_expansion else stored("the survey's ratio estimate")
    where = stored("inside that estimate's interval") if inside else stored("outside that estimate's interval")
    return SurveyFinding(
        stored("Do the counts and the frame alone give a similar total?")
        if is_expansion
        else stored("Does the survey alone give a similar total?"),
        graded(fails=total.q025 > design["q975"] or total.q975 < design["q025"], warns=not inside),
        (above if gap > 0 else below).format(gap=abs(gap), estimate=estimate, where=where),
        stored(
            "Caution if the model's total is outside the 95% interval of {estimate}; fails if their intervals do not "
            "overlap."
        ).format(estimate=estimate),
        stored("The model's total lies outside the interval of {estimate}.").format(estimate=estimate),
    )


TEXTBOOK = Finding(
    stored("Can the intervals of large areas be trusted?"),
    "caution",
    stored(
        "The textbook model takes errors in neighbouring cells to be unrelated and is not scaled to the survey, so its "
        "totals can be biased and their intervals too narrow."
    ),
    stored("Always a caution for the textbook preset."),
)
