"""One round of learning: tune the base model on the whole buffer, test the quantised file, and adopt it or not.

Every round starts from the base model, so nothing drifts, and an undone label leaves no trace.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hivegate.learning import lessons as buffer
from hivegate.learning.courses import COURSES, LOOSE_KINDS
from hivegate.learning.lessons import Lessons
from hivegate.state import models
from hivegate.state.database import Database
from hivegate_models.errors import ModelError

_CAUTIONS = (1.0, 1.0, 3.0)
"""Tried in turn until a candidate passes."""
_TOLERANCE = 0.01


class Outcome(NamedTuple):
    network: str
    adopted: bool
    model: str
    """The one that runs now."""
    rows: int
    message: str


def learn(database: Database, network: str, runtime: str) -> Outcome:
    chosen, now = buffer.usable(database, network), models.running(database, network)
    base_version = models.base(database, network)
    base = models.load(database, network, base_version)
    numbers = [label.number for label in chosen if label.source != "quiet"]
    quiet = sum(label.number for label in chosen if label.source == "quiet")  # A checksum: there may be thousands.
    if models.is_held(database, network):
        return Outcome(
            network, False, now.id if now else base.id, 0, "it was rolled back, and no label has changed since"
        )
    running = base
    if now and now.origin == "learned":
        if now.figures["base"] == base.id and set(now.figures["labels"]) <= set(numbers):
            try:
                running = models.load(database, network, now)
            except ModelError:
                now = None
        if running is base:  # It holds a label that was undone, came from another release, or is damaged.
            models.select(database, network, base_version and base_version.id)
    lessons = buffer.gather(database, chosen)
    if lessons is None:
        return Outcome(network, False, running.id, 0, "there are no labels to learn from")
    rows, course = lessons.samples.size, COURSES[network](base, runtime)
    wrong_before = course.mistakes(running, lessons)
    if not wrong_before.any():
        return Outcome(network, False, running.id, rows, "the running model already agrees with every label")
    if now and running is not base and (now.figures["labels"], now.figures["quiet"]) == (numbers, quiet):
        return Outcome(network, False, running.id, rows, "the running model has learned these labels already")
    objection, left_out = None, ""
    for caution in _CAUTIONS:
        with tempfile.TemporaryDirectory() as folder:
            # A name that is called fine is remembered as such, so none of those may be held back.
            candidate = course.tune(lessons.where(~lessons.held_back | lessons.fine_names), caution, Path(folder))
            wrong = course.mistakes(candidate, lessons)
            if len(vague := _vague_labels(lessons, wrong_before, wrong)):
                left_out += "".join(
                    f". Label {number} was left out: it is too like ordinary traffic" for number in vague
                )
                kept = ~np.isin(lessons.label_numbers, vague)
                lessons, wrong_before, objection = lessons.where(kept), wrong_before[kept], "it is no better"
                if not wrong_before.any():
                    break
            elif not (objection := course.losses(candidate) or _objection(lessons, wrong_before, wrong)):
                errors = [round(_error(lessons, each, _tested(lessons)), 4) for each in (wrong_before, wrong)]
                figures = {
                    "base": base.id,
                    "labels": numbers,
                    "quiet": quiet,
                    "rows": rows,
                    "error_before": errors[0],
                    "error": errors[1],
                }
                models.adopt(database, candidate, "learned", figures)
                message = f"held-back mistakes went from {errors[0]:.1%} to {errors[1]:.1%}, with no reference loss"
                return Outcome(network, True, candidate.id, rows, message + _one_class(lessons) + left_out)
    return Outcome(network, False, running.id, rows, f"the new model was not adopted: {objection}{left_out}")


def _tested(lessons: Lessons) -> NDArray[Any]:
    """The held-back rows, and all rows of a label that is too small to split."""
    return lessons.held_back | ~np.isin(lessons.label_numbers, lessons.label_numbers[lessons.held_back])


def _error(lessons: Lessons, wrong: NDArray[Any], chosen: NDArray[Any]) -> float:
    return float(np.average(wrong[chosen], weights=lessons.weights[chosen])) if chosen.any() else 0.0


def _vague_labels(lessons: Lessons, before: NDArray[Any], after: NDArray[Any]) -> NDArray[Any]:
    """Labels of control traffic that were mostly not learned. Half such a lesson finds little, and cries wolf."""
    judged = _tested(lessons) & np.isin(lessons.kinds, LOOSE_KINDS) & before
    numbers, places = np.unique(lessons.label_numbers[judged], return_inverse=True)
    vague: NDArray[Any] = numbers[np.bincount(places, after[judged]) > np.bincount(places) / 2]
    return vague


def _objection(lessons: Lessons, before: NDArray[Any], after: NDArray[Any]) -> str | None:
    tested = _tested(lessons)
    # Quiet history may hide an infection, so where there are explicit labels it cannot veto alone.
    judged = tested & lessons.explicit if lessons.explicit.any() else tested
    if _error(lessons, after, judged) > _error(lessons, before, judged) + _TOLERANCE:
        return "it does worse on held-back rows; look for contradictory labels with `hivegate label`"
    for number in np.unique(lessons.label_numbers[lessons.explicit]):
        own = lessons.label_numbers == number
        if after[own].mean() > max(0.5, before[own].mean() + 0.25):
            return f"it would lose label {number}, which another label may contradict; see `hivegate label`"
    if _error(lessons, after, np.ones_like(tested)) >= _error(lessons, before, np.ones_like(tested)):
        return "it is no better"
    return None


def _one_class(lessons: Lessons) -> str:
    kinds = np.unique(lessons.kinds)
    return f". All labels are {kinds[0]}; generated traffic supplied the other classes" if len(kinds) == 1 else ""
