"""What TFLite Micro's generic benchmark prints, on a board or on QEMU."""

import re
from collections.abc import Sequence

from edgegauge.record.profile import Allocation, Arena, FirmwareRun, OperatorTicks

NAME = "tflm_benchmark"
SIGNATURE = re.compile(r"Configured arena size = \d|took \d+ ticks \(\d+ ms\)")
START = re.compile(r"Configured arena size = (\d{1,18})")
# A serial terminal may put a time stamp before any line.
TOOK = re.compile(r"(\S+) took (-?\d{1,18}) ticks \((-?\d{1,18}) ms\)")
TOTAL = re.compile(r'"total number of ticks", (-?\d{1,18})')
CELL = r'"? *[|,] *(\d{1,18})'
PART = re.compile(rf"\b(Total|NonPersistent|Persistent){CELL}")
CATEGORY = re.compile(rf"([A-Z][a-z]+(?: [a-z]+){{1,6}}){CELL * 4}")
FAILURE = re.compile(
    r"(Didn't find op.*|Failed to .*|Model interpreter invocation failed.*|tflite::\S+ failed"
    r"|Arena size is too small.*|qemu: fatal.*)"
)
# Their ticks include those of the operators inside them, which are listed too.
WRAPPERS = ("WHILE", "IF", "CALL_ONCE")
RATE_KNOWN_WITHIN = 1.02
CUT_SHORT = "the log ends before the benchmark's arena table, so the result is not complete"


class UnfinishedError(Exception):
    """The text says why the log holds no result."""


def split_runs(text: str) -> list[str]:
    """A board that was reset prints again."""
    starts = [found.start() for found in START.finditer(text)] or [0]
    return [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def read_run(text: str) -> FirmwareRun:
    if failure := FAILURE.search(text):
        raise UnfinishedError(failure[0].strip())
    calls = _calls(text)
    parts = {name: int(size) for name, size in PART.findall(text.rpartition("]]: Arena")[2])}
    if not calls or len(parts) < 3:
        raise UnfinishedError(CUT_SHORT)
    # Only the last call of a streaming model gets to the end of the graph.
    operators = [OperatorTicks(kind, 0) for kind, _ in calls[-1]]
    for call in calls:
        for operator, (_, ticks) in zip(operators, call, strict=False):
            operator.ticks += ticks
    if any(operator.ticks < 0 for operator in operators):
        raise UnfinishedError("it printed negative ticks: its timer counts down, or wraps")
    configured, setup = START.search(text), TOTAL.search(text[: text.find(" took ")])
    checksums = re.findall(r"Output CRC32: (0x[0-9A-Fa-f]+)", text)
    ticks, rates = sum(operator.ticks for operator in operators), tick_rates(text)
    is_known = ticks and rates and rates[1] <= RATE_KNOWN_WITHIN * rates[0]
    return FirmwareRun(
        calls=len(calls),
        # A build without a timer prints 0 for everything.
        ticks=ticks or None,
        setup_ticks=(setup and int(setup[1])) or None,
        ms=2000 * ticks / sum(rates) if rates and is_known else None,
        operators=operators,
        configured_arena_bytes=int(configured[1]) if configured else None,
        arena=Arena(
            total_bytes=parts["Total"],
            persistent_bytes=parts["Persistent"],
            non_persistent_bytes=parts["NonPersistent"],
            allocations=[
                Allocation(
                    category=name, used_bytes=int(used), requested_bytes=int(asked), count=int(n)
                )
                for name, _, used, asked, n in CATEGORY.findall(text)
            ],
        ),
        output_crc32=checksums[-1] if checksums else None,
    )


def tick_rates(text: str) -> tuple[float, float] | None:
    """The least and the most ticks a second that fit the lines' whole milliseconds."""
    lines = [(int(ticks), int(ms)) for _, ticks, ms in TOOK.findall(text) if int(ms) >= 0]
    least = max((1000 * ticks / (ms + 1) for ticks, ms in lines), default=0)
    most = min((1000 * ticks / ms for ticks, ms in lines if ms), default=float("inf"))
    return (least, most) if 0 < least <= most else None


def _calls(text: str) -> Sequence[list[tuple[str, int]]]:
    """The totals by tag are not used: they are wrong in some builds, and count wrappers twice."""
    blocks = (TOOK.findall(block) for block in text.split('"Unique Tag"'))
    calls = [[(kind, int(n)) for kind, n, _ in block if kind not in WRAPPERS] for block in blocks]
    # A compressed model's second profiler lists parts of the operators.
    return [call for call in calls if call and not call[0][0].startswith("Decompress")]
