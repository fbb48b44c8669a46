"""Which calls a replay makes, what each stands for, and how they are grouped into turns.

A short capture is replayed whole. Of a long one, runs of consecutive calls are taken from all over
it, and each call gets a weight: the program's time in all such calls, over its time in those taken.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from edgegauge import limits
from edgegauge.data.capture.folder import Call, Capture, CapturedModel

# A turn's number says how far along the job it starts, out of this many.
TURNS = 64
# Another process ran before each turn, and a shorter one would mostly show its cold caches.
MIN_TURN_NS = 40_000_000
# Of each model, however long they take.
MIN_CALLS = 8
RUNS_OF_CALLS = 32

# A model's first call pays for more than its shape, and a new shape for more than a known one.
Kind = Literal["first", "new", "known"]


class Stretch(NamedTuple):
    """Consecutive calls of one model, which make one turn."""

    # The place of the first among the model's replayed calls.
    first: int
    # For each call. One of 0 only shows the runtime a shape that it had met in the program.
    weights: tuple[float, ...]
    # As the program took them.
    seconds: float

    def total_ns(self, times: Sequence[int]) -> int:
        return round(sum(ns * weight for ns, weight in zip(times, self.weights, strict=True)))


@dataclass
class Script:
    """One model's part of a replay."""

    calls: list[Call] = field(default_factory=list)
    # By the number of the turn.
    stretches: dict[int, Stretch] = field(default_factory=dict)

    @property
    def timed_calls(self) -> int:
        return sum(bool(w) for stretch in self.stretches.values() for w in stretch.weights)


class Taken(NamedTuple):
    call: Call
    # None for one that is not timed.
    kind: Kind | None


def write_scripts(
    capture: Capture, models: Sequence[CapturedModel], seconds: float
) -> dict[CapturedModel, Script]:
    """Plan a replay that takes about `seconds` at most, at the speed of the program."""
    fraction = min(
        1e9 * seconds / max(1, sum(each.ns for each in models)),
        limits.REPLAY_BYTES / max(1, sum(each.stored_bytes for each in models)),
    )
    samplers = {model: Sampler(model, fraction) for model in models}
    taken = [
        each
        for call in capture.calls()
        if call.model in samplers
        for each in samplers[call.model].offer(call)
    ]
    scripts = {model: Script() for model in models}
    for number, turn in _turns(taken):
        for model, script in scripts.items():
            if ours := [each for each in turn if each.call.model is model]:
                weights = tuple(samplers[model].weight(each.kind) for each in ours)
                recorded = sum(each.call.line.ns for each in ours) / 1e9
                script.stretches[number] = Stretch(len(script.calls), weights, recorded)
                script.calls += (each.call for each in ours)
    return scripts


def spread_calls(capture: Capture, model: CapturedModel, count: int, max_bytes: int) -> list[Call]:
    """Return at most that many of its calls, in order: the first, and others from all over."""
    available = model.calls_with_values
    # At random, since an even stride could meet only one of two kinds of call that take turns.
    order = [0, *random.Random(0).sample(range(1, available), min(count, available) - 1)]
    ranks = {place: rank for rank, place in enumerate(order)}
    ours = (call for call in capture.calls() if call.model is model and call.line.has_values)
    found = [(ranks[place], place, call) for place, call in enumerate(ours) if place in ranks]
    kept, size = [], 0
    for rank, place, call in sorted(found, key=lambda each: each[0]):
        size += sum(tensor.size for tensor in call.line.inputs)
        # One sample cannot show that the output depends on the input.
        if size <= max_bytes or rank < 2:
            kept.append((place, call))
    return [call for _, call in sorted(kept, key=lambda each: each[0])]


class Sampler:
    """Is offered one model's calls in their order, and takes some."""

    def __init__(self, model: CapturedModel, fraction: float) -> None:
        self._model, self._available = model, model.calls_with_values
        count = min(max(round(fraction * model.calls), MIN_CALLS), limits.REPLAY_CALLS)
        self._wanted = _runs(self._available, count)
        self._place = 0
        self._previous: Call | None = None
        # The shapes that the program has met so far, and those that the replay has.
        self._met: set[int] = set()
        self._played: set[int] = set()
        self._latest: int | None = None
        # The program's time, by the kind of call.
        self._all_ns: Counter[Kind] = Counter()
        self._taken_ns: Counter[Kind] = Counter()

    def offer(self, call: Call) -> Iterator[Taken]:
        shapes, previous = hash(call.line.shapes), self._previous
        use = self._model.shapes.get(shapes)
        kind: Kind = "known" if shapes in self._met else "new" if self._met else "first"
        if use:
            self._met.add(shapes)
        # The mean of a shape, so that a call's luck in the program does not change its weight.
        ns = use.later_ns // (use.calls - 1) if use and kind == "known" else call.line.ns
        self._all_ns[kind] += max(1, ns)
        if not call.line.has_values:
            return
        self._previous, self._place = call, self._place + 1
        if self._place - 1 not in self._wanted:
            return
        # A runtime may pay for each new shape or for each change, and must do so as it did then.
        if kind == "known" and shapes not in self._played:
            yield self._take(call, None)
        if previous and (hash(previous.line.shapes) == shapes) != (self._latest == shapes):
            yield self._take(previous, None)
        self._taken_ns[kind] += max(1, ns)
        yield self._take(call, kind)

    def weight(self, kind: Kind | None) -> float:
        if kind is None:
            return 0.0
        # The commonest kind also stands for those of which no call was taken.
        lacking = sum(ns for other, ns in self._all_ns.items() if other not in self._taken_ns)
        commonest = max(self._taken_ns, key=lambda each: (each != "first", self._all_ns[each]))
        extra = lacking if kind == commonest else 0
        return (self._all_ns[kind] + extra) / self._taken_ns[kind]

    def _take(self, call: Call, kind: Kind | None) -> Taken:
        self._latest = hash(call.line.shapes)
        self._played.add(self._latest)
        return Taken(call, kind)


def _runs(available: int, count: int) -> set[int]:
    """Return about `count` places: the first, and a run of consecutive ones from each part."""
    if count >= available:
        return {*range(available)}
    parts, chooser = min(RUNS_OF_CALLS, count), random.Random(0)
    places, length = {0}, count // parts
    for part in range(parts):
        start, end = available * part // parts, available * (part + 1) // parts
        first = chooser.randint(start, end - length)
        places.update(range(first, first + length))
    return places


def _turns(taken: Sequence[Taken]) -> Iterator[tuple[int, list[Taken]]]:
    """Group the calls of all the models into turns of about equal time, each with its number."""
    total = max(1, sum(each.call.line.ns for each in taken))
    count = max(1, min(TURNS, total // MIN_TURN_NS))
    numbers, elapsed, number = [], 0, 0
    for index, each in enumerate(taken):
        # A call that is not timed stays with the one that it prepares.
        if not index or taken[index - 1].kind:
            part = min(count - 1, count * elapsed // total)
            number = math.ceil(TURNS * part / count)
        numbers.append(number)
        elapsed += each.call.line.ns
    for number, group in groupby(zip(numbers, taken, strict=True), lambda pair: pair[0]):
        yield number, [each for _, each in group]
