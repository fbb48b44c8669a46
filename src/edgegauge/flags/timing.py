"""The options of timing: their flags, and their Python keywords."""

from typing import TypedDict

from edgegauge import limits
from edgegauge.flags.flag import Flag, Topic
from edgegauge.flags.parsing import parse_duration

SECONDS = (0.001, limits.BUDGET_SECONDS)

TIME = Flag(
    "--time",
    float,
    "SECONDS",
    "The time budget for each model.",
    Topic.TIMING,
    default="2.4 for each candidate",
    bounds=SECONDS,
)
UNTIL = Flag(
    "--until",
    str,
    "PERCENT",
    "Measure until the deciding ratios are this precise (e.g. 1%), or until --time is spent.",
    Topic.TIMING,
)
RUNS = Flag(
    "--runs",
    int,
    "N",
    "Time exactly this many calls, in place of --time.",
    Topic.TIMING,
    bounds=(1, limits.RUNS),
)
MAX_RUNS = Flag(
    "--max-runs",
    int,
    "N",
    "Stop after this many calls, even if time is left.",
    Topic.TIMING,
    bounds=(1, limits.RUNS),
)
WARMUP = Flag(
    "--warmup",
    int,
    "N",
    "Warm-up calls in each process.",
    Topic.TIMING,
    default="until the latency is steady",
    bounds=(0, limits.RUNS),
)
ONE_AT_A_TIME = Flag(
    "--one-at-a-time",
    bool,
    None,
    "Keep only one candidate loaded. Needs less memory, but is less precise.",
    Topic.TIMING,
)
TIMEOUT = Flag(
    "--timeout",
    float,
    "SECONDS",
    "Give up on a candidate if one call takes longer than this.",
    Topic.TIMING,
    default=f"{limits.CALL_SECONDS:g}",
    bounds=SECONDS,
)

RATE = Flag(
    "--rate",
    float,
    "N",
    "Also make N calls a second, and count the missed deadlines.",
    Topic.DEVICE,
    bounds=(0.01, limits.CALLS_A_SECOND),
)
SUSTAIN = Flag(
    "--sustain",
    str,
    "DURATION",
    "Run each candidate continuously for this long (e.g. 10m) to show throttling.",
    Topic.DEVICE,
    bounds=(1, limits.BUDGET_SECONDS),
    parse=parse_duration,
)
COOL_TO = Flag(
    "--cool-to",
    float,
    "CELSIUS",
    "Before each generation, wait until the device is this cool.",
    Topic.DEVICE,
    bounds=(1, 150),
)
COOL_WAIT = Flag(
    "--cool-wait",
    str,
    "DURATION",
    "The longest wait for the device to cool. 0 never waits.",
    Topic.DEVICE,
    default=f"{limits.COOLING_SECONDS:g}s",
    bounds=(0, limits.BUDGET_SECONDS),
    parse=parse_duration,
)
LOCK_CLOCKS = Flag(
    "--lock-clocks",
    float,
    "PERCENT",
    "Fix the CPU frequency at this percentage of its maximum. Needs root.",
    Topic.DEVICE,
    bounds=(1, 100),
)

FLAGS = (
    *(TIME, UNTIL, RUNS, MAX_RUNS, WARMUP, ONE_AT_A_TIME, TIMEOUT),
    *(RATE, SUSTAIN, COOL_TO, COOL_WAIT, LOCK_CLOCKS),
)


class CommonTimingFlags(TypedDict, total=False):
    """The keyword arguments that suit every workload. `until` may be a text such as "3%"."""

    time: float | None
    until: float | str | None
    runs: int | None
    one_at_a_time: bool
    timeout: float
    sustain: float | None
    cool_to: float | None
    cool_wait: float
    lock_clocks: float | None


class TimingFlags(CommonTimingFlags, total=False):
    """With those that count single calls, which a language model does not have."""

    max_runs: int | None
    warmup: int | None
    rate: float | None


COMMON = CommonTimingFlags.__optional_keys__
