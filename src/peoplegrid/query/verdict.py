"""A run's verdict, which goes wherever its numbers go. The report stage reaches it, and keeps it in the store."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from peoplegrid.core.dates import as_date
from peoplegrid.core.files import read_json, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.language import stored
from peoplegrid.language.message import as_json, from_json, says

STAC_KEY = "peoplegrid:checks"
MESSAGES_KEY = "peoplegrid:messages"  # the answer of each check, in a form that can be translated
IN_STORE = "verdict.json"
SAME_TIME = 0.5  # years from the counts, within which an estimate is no forecast
Grade = Literal["fail", "untested", "caution", "note", "pass"]  # a note is worth reading, and leaves the verdict alone
HEADLINES: dict[Grade, tuple[str, str]] = {  # worst first
    "fail": (
        stored("Do not plan from these numbers"),
        stored("A check failed. The truth may lie well outside the intervals."),
    ),
    "untested": (
        stored("Not validated"),
        stored("Nothing shows whether these estimates or their intervals are right."),
    ),
    "caution": (stored("Use with care"), stored("No check failed, but allow more room than the intervals give.")),
    "pass": (stored("Passed every check"), stored("Plan with the interval, not with the single number.")),
}
UNTESTED = stored(
    "The checks are of the counts of {date}. None of them can test the change from then to another date, "
    "which rests on the rates or totals that were given."
)


@dataclass(frozen=True)
class Finding:
    question: str
    grade: Grade
    answer: str
    rule: str


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]

    @property
    def grade(self) -> Grade:
        return next(grade for grade in HEADLINES if any(finding.grade == grade for finding in self.findings))

    @property
    def headline(self) -> str:
        return HEADLINES[self.grade][0]

    @property
    def advice(self) -> str:
        return HEADLINES[self.grade][1]

    @property
    def concerns(self) -> list[Finding]:
        return [finding for grade in HEADLINES for finding in self.findings if finding.grade == grade != "pass"]

    @property
    def note(self) -> str:
        """For every row of an answer, if the run may have failed. A table is passed on without the report."""
        if self is MISSING:
            return stored("the run's verdict is missing, so it may have failed a check")
        return stored("the run failed a check, so do not plan from this number") if self.grade == "fail" else ""

    def for_dates(self, years: Sequence[float], surveyed: float) -> "Verdict":
        """The verdict of estimates for these dates. Every check is of the date of the counts, and none tests growth."""
        is_forecast = any(abs(year - surveyed) > SAME_TIME for year in years)
        if self is MISSING or not is_forecast or any(says(finding.answer, UNTESTED) for finding in self.findings):
            return self
        question, answer = stored("Has the forecast been tested?"), UNTESTED.format(date=as_date(surveyed))
        rule = stored("Always a caution more than half a year from the date of the counts.")
        return Verdict([*self.findings, Finding(question, "caution", answer, rule)])

    def __str__(self) -> str:
        return "\n  ".join([f"{self.headline}. {self.advice}", *(finding.answer for finding in self.concerns)])

    def as_properties(self) -> dict[str, Any]:
        return {
            "peoplegrid:verdict": self.grade,
            STAC_KEY: [asdict(finding) for finding in self.findings],
            MESSAGES_KEY: [as_json(finding.answer) for finding in self.findings],
        }


MISSING = Verdict(
    [
        Finding(
            question="",
            grade="untested",
            answer=stored(
                "These results hold no verdict, so the run may have failed a check. "
                "Copy the whole results folder with its stac.json, or finish the run."
            ),
            rule="",
        )
    ]
)


def keep_with_store(verdict: Verdict, layout: Layout) -> None:
    """A store can be copied alone. It is left untouched if the verdict is the same, and so is not published again."""
    path, properties = layout.store / IN_STORE, verdict.as_properties()
    if layout.store.is_dir() and not (path.is_file() and read_json(path) == properties):
        write_json(path, properties)


def stac_properties(layout: Layout) -> dict[str, Any]:
    """Empty until the run has finished."""
    path = layout.root / "stac.json"
    return read_json(path)["properties"] if path.is_file() else {}


def read_verdict(layout: Layout) -> Verdict:
    """Results of earlier versions have it only in the STAC item, and the earliest only in English."""
    path = layout.store / IN_STORE
    properties = read_json(path) if path.is_file() else stac_properties(layout)
    messages = {message: message for message in map(from_json, properties.get(MESSAGES_KEY, []))}
    findings = []
    for check in properties.get(STAC_KEY, []):
        answer = messages.get(check["answer"], check["answer"])
        findings.append(Finding(check["question"], check["grade"], answer, check["rule"]))
    return Verdict(findings) if findings else MISSING
