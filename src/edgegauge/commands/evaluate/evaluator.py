"""Gives rows their accuracy, and compares them on the same samples."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgegauge.commands.evaluate.classification import ClassMarks, compare_outcomes
from edgegauge.commands.evaluate.dataset import Paper
from edgegauge.commands.evaluate.detection import DetectionMarks
from edgegauge.commands.evaluate.hints import hints_for
from edgegauge.commands.evaluate.inference import seated
from edgegauge.engine.model import Subject
from edgegauge.engine.rows import Entry
from edgegauge.engine.steps import Contest
from edgegauge.record.schema import Record, Row
from edgegauge.runners.failure import CandidateError

Marks = ClassMarks | DetectionMarks
MOST_NAMED = 3


@dataclass
class Marked:
    row: Row
    marks: Marks


class Marker:
    """One for a whole command."""

    def __init__(self, papers: Mapping[Subject, Paper]) -> None:
        self.papers = papers
        self.marked: list[Marked] = []
        self._hinted: set[Paper] = set()

    def mark(self, contest: Contest, entry: Entry) -> None:
        """A candidate that fails on the data keeps no figure."""
        paper, text = self.papers[contest.subject], f"accuracy of {entry.candidate.text}"
        marks = DetectionMarks(paper) if paper.feeder.dataset.coco else ClassMarks(paper)
        contest.progress(text, 0)
        try:
            with seated(contest, entry, paper) as sitting:
                started = time.monotonic()
                for answers in sitting.whole(
                    lambda done: contest.progress(text, done), decode_ahead=True
                ):
                    marks.take(answers)
                seconds = round(time.monotonic() - started, 3)
                entry.row.accuracy = marks.accuracy()
                entry.row.accuracy.seconds = seconds
                self.marked.append(Marked(entry.row, marks))
                if paper not in self._hinted and not entry.attempt.error:
                    self._hinted.add(paper)
                    paper.use.hints = hints_for(sitting, marks)
        except CandidateError as error:
            if not entry.row.accuracy and not entry.attempt.error:
                entry.attempt.error = error
                entry.fail(error)
                if entry.contender:
                    entry.contender.failure = error

    def finish(self, record: Record, contests: Sequence[Contest]) -> None:
        """Each target's first row is the baseline."""
        for contest in contests:
            paper = self.papers[contest.subject]
            use = contest.model.data = paper.describe()
            if not contest.subject.supplied:
                for used in contest.model.inputs:
                    used.values = "from the data set"
            names = ", ".join(each.sample for each in use.unreadable[:MOST_NAMED])
            if names:
                more = " and more" * bool(use.unreadable[MOST_NAMED:])
                warning = (
                    f"{len(use.unreadable)} of {use.samples} samples are left out, since they "
                    f"cannot be used: {names}{more}."
                )
                record.warnings += [warning] * (warning not in record.warnings)
            contest.model.notes += _lopsided(paper)
        for target in {each.row.target for each in self.marked}:
            first, *others = (each for each in self.marked if each.row.target == target)
            for other in others:
                _compare(other, first, len(others))


def _compare(ours: Marked, theirs: Marked, comparisons: int) -> None:
    mine, other, baseline = ours.row.accuracy, theirs.row.accuracy, theirs.row.id
    assert mine and other
    if isinstance(ours.marks, DetectionMarks) and isinstance(theirs.marks, DetectionMarks):
        mine.versus = ours.marks.against(theirs.marks, baseline, comparisons)
    elif mine.outcomes and other.outcomes:
        mine.versus = compare_outcomes(mine.outcomes, other.outcomes, baseline, comparisons)


def _lopsided(paper: Paper) -> list[str]:
    """A list that is sorted by class gives `--limit` only its first classes."""
    for values in list(paper.feeder.dataset.columns.values())[-1:]:
        taken, known = len({*values[: paper.use.samples]}), len({*values})
        if 2 * taken <= min(known, paper.use.samples // 2):
            return [
                f"The first {paper.use.samples} samples hold only {taken} of the {known} classes. "
                "Shuffle the list, or drop --limit."
            ]
    return []
