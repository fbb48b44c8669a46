"""`--rate`: calls as an app makes them, one for each frame, with the processor idle in between."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import partial

from edgegauge.runners.pool import Crew
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.timing.measurement import Contender, run_alone
from edgegauge.timing.thermal import Climate

# Fresh workers for each contender, in shuffled order.
ROUNDS = 3
# For the governor to forget the loading, and settle on the clock that this rate earns.
LEAD_IN_SECONDS = 0.3
LEAST_SECONDS, FEWEST_CALLS, MOST_FRAMES = 1.0, 5, 20_000


def pace(
    crew: Crew,
    climate: Climate,
    contenders: Sequence[Contender],
    rate: float,
    seconds: float,
    seed: int,
) -> Iterator[float]:
    """Adds to each contender's `paced`, and yields the fraction done before each worker."""
    shuffled = random.Random(seed)
    order = [each for _ in range(ROUNDS) for each in shuffled.sample(contenders, len(contenders))]
    for index, contender in enumerate(order):
        if contender.failure:
            continue
        yield index / len(order)
        before = climate.latest
        run_alone(crew, contender, partial(_play, contender, rate, seconds / len(order)))
        causes = (state.throttling for state in (climate.observe(), before) if state)
        contender.paced_throttling = next(filter(None, causes), contender.paced_throttling)


def _play(contender: Contender, rate: float, seconds: float, worker: ResidentWorker) -> None:
    seconds = max(LEAST_SECONDS, seconds, FEWEST_CALLS * contender.call_seconds)
    frames = min(max(FEWEST_CALLS, math.ceil(rate * seconds)), MOST_FRAMES)
    worker.time_paced(math.ceil(rate * LEAD_IN_SECONDS), rate, contender.call_seconds)
    calls = worker.time_paced(frames, rate, contender.call_seconds)
    contender.recheck(worker, calls.last_frame % len(contender.samples))
    contender.paced.append(calls)
