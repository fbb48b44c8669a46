"""A challenge's rules in words, for its entrants. They say nothing of its data."""

import functools
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgegauge import limits
from edgegauge.commands.challenge.frontier import distance_from, find_frontier
from edgegauge.commands.challenge.rules import Rules, TensorRule, read_rules
from edgegauge.lab.challenges import scoring_task
from edgegauge.lab.database import Database
from edgegauge.lab.files import lay_out
from edgegauge.record.accuracy import Frontier

SCORES = {
    "within_budget": "{accuracy} over all the images. "
    "One that is not reached within the budget counts as wrong.",
    "on_classified": "{accuracy} over the images that are reached within the budget.",
    "per_time": "{accuracy} over the images that are reached, divided by the budget in "
    "milliseconds, or by the total time if that is longer.",
    "frontier": "{accuracy} in percent, less ({frontier.formula}).",
}


EXAMPLE_ACCURACY = 0.7


def describe_rules(database: Database, challenge: str) -> dict[str, str]:
    task = scoring_task(database, challenge, "", {})
    needed = {name: d for name, d in task.files.items() if name.startswith(("rules/", "baseline/"))}
    return _described(database, json.dumps([task.arguments, needed]))


@functools.lru_cache(256)
def _described(database: Database, terms: str) -> dict[str, str]:
    """By the terms and not the name, which a later challenge may take over."""
    arguments, needed = json.loads(terms)
    with tempfile.TemporaryDirectory() as name:
        lay_out(database, needed, folder := Path(name))
        rules = read_rules(folder / arguments["rules"])
        baseline = arguments.get("baseline")
        frontier = find_frontier(rules, baseline and folder / baseline)
    offset = arguments.get("label_offset") or rules.label_offset
    return _in_words(rules, frontier, offset)


def _in_words(rules: Rules, frontier: Frontier | None, label_offset: int) -> dict[str, str]:
    is_detector = rules.task == "detect"
    said = {
        "task": "object detection" if is_detector else "classification",
        "format": " or ".join(rules.formats) or "any that edgegauge reads",
    }
    if most := rules.max_bytes:
        said["size"] = f"at most {limits.describe_bytes(most)} ({most:,} bytes)"
    said.update(_tensors("input", rules.inputs))
    said.update(_tensors("output", rules.outputs))
    if rules.outputs:
        said["further outputs"] = "allowed" if rules.more_outputs else "not allowed"
    if label_offset:
        said["classes"] = f"the model's class is the data's label {label_offset:+}"
    image = rules.preprocessing
    steps = [
        f"cropped to the central {image.crop:g}" if image.crop else "",
        f"resized ({image.resize}, {image.filter})",
        "in BGR order" if image.bgr else "in RGB order",
        f"less the mean {list(image.mean)}" if image.mean else "",
        f"divided by {list(image.std)}" if image.std else "",
        "given as pixels to an integer input" if image.as_stored else "",
    ]
    said["images"] = ", ".join(filter(None, steps))
    runtime = rules.runtime or "the one that the format belongs to"
    said["runtime"] = f"{runtime}, on one thread and one core"
    said["budget"] = (
        f"{rules.ms_per_image:g} ms of inference for each image, summed over all. "
        "The first image's time is left out."
    )
    accuracy = "COCO's mAP" if is_detector else "Top-1 accuracy"
    said["score"] = SCORES[rules.metric].format(accuracy=accuracy, frontier=frontier)
    if rules.metric == "frontier" and frontier:
        ms = rules.frontier.slowest_ms or max(
            rules.ms_per_image or 0, rules.frontier.fastest_ms or 0
        )
        score = distance_from(frontier, rules, EXAMPLE_ACCURACY, ms)
        percent, level = 100 * EXAMPLE_ACCURACY, frontier.formula.replace("mean ms", f"{ms:g}")
        said["example"] = f"{percent:g}% at {ms:g} ms scores {percent:g} - ({level}) = {score:.2f}"
    if rules.metric == "frontier" and rules.frontier.fastest_ms:
        said["fastest"] = f"a model under {rules.frontier.fastest_ms:g} ms counts as that fast"
    if rules.metric == "frontier" and rules.frontier.slowest_ms:
        said["slowest"] = f"a model over {rules.frontier.slowest_ms:g} ms gets no score"
    return said


def _tensors(side: str, rules: Sequence[TensorRule]) -> Iterator[tuple[str, str]]:
    for number, rule in enumerate(rules):
        shape = "of any shape" if rule.shape is None else f"[{', '.join(map(str, rule.shape))}]"
        name = f"{side} {number} ({rule.name})" if rule.name else f"{side} {number}"
        yield name, f"{' or '.join(rule.dtype) or 'any type'} {shape}"
