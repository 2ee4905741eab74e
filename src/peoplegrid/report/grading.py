"""What the checks of a run have in common."""

from dataclasses import dataclass

from peoplegrid.language import stored
from peoplegrid.query.verdict import Finding, Grade


@dataclass(frozen=True)
class SurveyFinding(Finding):
    """A finding whose answer holds statistics of the survey."""

    concern: str  # what is wrong unless it passes, with no figure

    def withheld(self) -> Finding:
        passed = stored("The figures are withheld, to protect the clusters.")
        return Finding(self.question, self.grade, passed if self.grade == "pass" else self.concern, self.rule)


def graded(*, fails: bool = False, warns: bool = False, notes: bool = False) -> Grade:
    return "fail" if fails else "caution" if warns else "note" if notes else "pass"
