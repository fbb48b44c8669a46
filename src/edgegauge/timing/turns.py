"""Plays one generation's turns, and writes their times into its workers' results."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgegauge.data.capture.script import Stretch
from edgegauge.record.schema import Generation
from edgegauge.runners.pool import Played, Turn, WorkerPool
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import Round, TurnLength

# Turns are sent in batches of about this length. Between them progress shows, and Ctrl-C loses
# only the batch under way.
BATCH_SECONDS = 0.5
# The turns end early where they take this many times as long as planned.
MAX_OVERRUN = 1.5


@dataclass(eq=False)
class LoadedWorker:
    """One candidate's part in the generation being measured."""

    measurement: Measurement
    worker: ResidentWorker
    result: Generation
    cpu_ns: int = 0
    wall_ns: int = 0


class QueuedTurn(NamedTuple):
    owner: LoadedWorker
    round: int
    sample: int
    turn: Turn
    lead_in: int
    stretch: Stretch | None = None

    def record(self, played: Played) -> None:
        owner, result = self.owner, self.owner.result
        result.rounds.append(self.round)
        times = [self.stretch.total_ns(played.times)] if self.stretch else played.times
        result.inputs.append(self.sample)
        result.lead_ins_ns.append(times[: self.lead_in])
        result.turns_ns.append(times[self.lead_in :])
        owner.cpu_ns += played.cpu_ns
        owner.wall_ns += played.wall_ns


def queue_turns(
    workers: Sequence[LoadedWorker],
    rounds: Sequence[Round],
    lengths: Mapping[Measurement, TurnLength],
    shuffler: random.Random,
    *,
    exact: bool,
) -> list[QueuedTurn]:
    """List the turns, each round shuffled. With `exact`, a turn has just its round's calls."""
    queue: list[QueuedTurn] = []
    for number, each in enumerate(rounds):
        playing = [owner for owner in workers if owner.measurement in each.players]
        shuffler.shuffle(playing)
        # One that follows itself finds its caches warm, which the others never do.
        if queue and playing[1:] and playing[0] is queue[-1].owner:
            playing.insert(shuffler.randrange(1, len(playing)), playing.pop(0))
        for owner in playing:
            if stretch := owner.measurement.calls.stretch(each.sample):
                turn = Turn(owner.worker, stretch.first, len(stretch.weights), stretch.seconds)
                queue.append(QueuedTurn(owner, number, each.sample, turn, 0, stretch))
                continue
            lead_in, most = lengths[owner.measurement]
            calls = lead_in + (each.calls if exact else min(each.calls, most))
            turn = Turn(owner.worker, each.sample, calls, calls * owner.measurement.call_seconds)
            queue.append(QueuedTurn(owner, number, each.sample, turn, lead_in))
    return queue


class TurnPlayer(NamedTuple):
    pool: WorkerPool
    clock: Callable[[], float]
    # Gets the fraction of the turns that has been played.
    after_batch: Callable[[float], None]

    def play(self, queue: Sequence[QueuedTurn], inputs: int, *, may_cut: bool) -> None:
        """Play the turns, and keep failures in their measurements. A cut leaves whole passes.

        The first pass goes by itself: until then, only the first input's cost may be known.
        """
        pinned = (each.owner.result.cores for each in queue if len(each.owner.result.cores) == 1)
        core, started = max(pinned, default=[]), self.clock()
        planned = sum(each.turn.expected_seconds for each in queue)
        allowed = MAX_OVERRUN * max(planned, BATCH_SECONDS) if may_cut else math.inf
        position, expected, slowdown, last_pass = 0, 0.0, 1.0, math.inf
        while position < len(queue) and queue[position].round // inputs <= last_pass:
            batch, seconds = list[QueuedTurn](), 0.0
            limit = 0 if queue[position].round < inputs else last_pass
            for each in (queue[index] for index in range(position, len(queue))):
                if each.round // inputs > limit or slowdown * seconds >= BATCH_SECONDS:
                    break
                batch.append(each)
                seconds += each.turn.expected_seconds
            self._play_batch(batch, core)
            position, expected = position + len(batch), expected + seconds
            self.after_batch(position / len(queue))
            elapsed = self.clock() - started
            slowdown = max(1.0, elapsed / max(expected, 1e-9))
            # Before the next batch would end past the limit, unless that is the planned end.
            if elapsed + min(BATCH_SECONDS, slowdown * (planned - expected)) > allowed:
                last_pass = min(last_pass, batch[-1].round // inputs)

    def _play_batch(self, batch: Sequence[QueuedTurn], core: Sequence[int]) -> None:
        if not (live := [each for each in batch if not each.owner.measurement.failure]):
            return
        played, failures = self.pool.play([each.turn for each in live], core)
        for each, outcome in zip(live, played, strict=True):
            if each.owner.worker in failures:
                each.owner.measurement.failure = failures[each.owner.worker]
            else:
                each.record(outcome)
