"""What benchmark_model printed: where each run starts, how it ended, and its times."""

import math
import re

from edgegauge.programs.delegate_log import read_delegates
from edgegauge.programs.operator_tables import read_tflite_profile
from edgegauge.programs.program import NO_TIME, NUMBER, Result, find, find_count, find_number

# After these it does no more. logcat reads the pattern too, so it uses no syntax of Python's own.
LAST_WORDS = (
    "Benchmarking failed|Failed to apply .* delegate|Disallowed CPU fallback detected"
    "|Failed to (load|mmap) model|Failed to allocate tensors"
    "|Failed to (initialize|construct) (the )?interpreter"
)
FAILURE = (
    rf"^(?:\w+: )*((?:{LAST_WORDS}|Could not open '|Unconsumed cmdline flags"
    r"|Node number \d+ .*failed to invoke|Failed to invoke).*)"
)
CAUSE = r"^ERROR: (?!Following op|Next op)(.+)"
# Lines that the profiler and the summary of several runs print have words before the count.
# Only a line that reaches past its mean: in one that is cut off earlier, `curr` would pass for it.
COUNT_LINE = re.compile(
    r"^(?:\w+: )?count=(?:[01]\b.*|\d.*(?: avg=\S+ |\(all same\)).*)", re.MULTILINE
)

# What a run prints, in order, and how often at most. Only the binary prints STARTING!, and only
# once for all of --perf_options_list, so a run starts wherever this order starts again.
STAGES = tuple(
    (name, re.compile(pattern), most)
    for name, pattern, most in (
        ("command", r"benchmark with args|benchmark_model\S* +-.*-graph[= ]", 1),
        ("start", r"STARTING!", 1),
        ("verbosity", r"Log parameter values verbosely", 1),
        ("parameter", r"^(?:\w+: )?(Graph|Num threads|Min num runs|Use \w+) ?: \[", 1),
        ("model", r"Loaded model ", 1),
        ("session", r"Initialized session in", 1),
        ("count", COUNT_LINE.pattern, 2),
        ("summary", r"nference timings in us|(Model initialization|Inference \(avg\)): .* ms", 1),
    )
)
FIGURES = len(STAGES) - 2
DELEGATE_LINE = re.compile(r"(?i)applied \w+ delegate|delegate created|Created TensorFlow Lite")
NO_HEADING = (
    "these times follow another run and have no settings of their own, so their model and backend "
    "are unknown. Import the whole output of that run"
)
MIXED = (
    "the count= line and the summary give different means, so they are from different runs. "
    "Import the whole output of each run"
)
# The summary and the count= line print one mean, to six digits.
SAME_MEAN = 1e-3


def read_runs(text: str) -> list[Result]:
    results, follows_heading = [], False
    for run, has_heading in _split_runs(text):
        result = _read_run(run)
        if follows_heading and not has_heading and result.status == "ok":
            result = result.refuse("failed", NO_HEADING)
        follows_heading |= has_heading
        results.append(result)
    return results


def _split_runs(text: str) -> list[tuple[str, bool]]:
    """Each run's text, and whether it has anything but figures."""
    runs: list[list[str]] = [[]]
    headed = [False]
    reached, seen = -1, list[tuple[str, str]]()
    for line in text.splitlines():
        for rank, (name, pattern, most) in enumerate(STAGES):
            if match := pattern.search(line):
                key = (name, match[match.lastindex] if match.lastindex else "")
                starts_run = rank < reached or seen.count(key) >= most
                break
        else:
            if not DELEGATE_LINE.search(line):
                runs[-1].append(line)
                continue
            rank, key, starts_run = -1, ("delegate", ""), reached > FIGURES
        if starts_run:
            runs.append([])
            headed.append(False)
            reached, seen = -1, []
        runs[-1].append(line)
        headed[-1] |= rank < FIGURES
        if rank >= 0:
            reached = rank
            seen.append(key)
    return [("\n".join(lines) + "\n", flag) for lines, flag in zip(runs, headed, strict=True)]


def _read_run(text: str) -> Result:
    result = Result(
        model=find(r"Graph: \[(.*)\]", text)
        or find(r"Loaded model (.+)", text)
        or find(r"-graph[= ](\S+)", text),
        threads_asked=find_count(r"(?:Num threads: \[|-num_threads=)", text),
    )
    fallback = read_delegates(result, text)
    # The times are printed even after a call has failed.
    if problem := find(FAILURE, text):
        return result.refuse("failed", find(CAUSE, text) or problem)
    if fallback:
        return result.refuse("fallback", fallback)
    if not _read_times(result, text):
        return result.refuse("failed", MIXED)
    if result.mean is None:
        return result.refuse("failed", find(CAUSE, text) or NO_TIME)
    if megabytes := find_number(
        r"Overall footprint:|(?:footprint delta|Peak memory footprint).*overall=", text
    ):
        result.memory_bytes = round(megabytes * 2**20)
    if "Run Order" in text:
        result.profile = [events] if (events := read_tflite_profile(text)) else []
        result.notes.append("profiling was on, so the times include its cost")
    return result


def _read_times(result: Result, text: str) -> bool:
    """Returns whether the figures agree with one another."""

    def microseconds(label: str, where: str, followed_by: str = "") -> float | None:
        found = find_number(label, where, followed_by)
        return None if found is None else found / 1000

    counts, summary = COUNT_LINE.findall(text), find(r"nference timings in us:(.*)", text)
    if summary:
        result.load = microseconds("Init:", summary, ",")
        result.first = microseconds("First inference:", summary, ",")
        result.mean = microseconds(r"(?:no stats|Inference|Inference \(avg\)):", summary)
    else:
        result.load = find_number("Model initialization:", text, " ms")
        result.first = find_number(r"Warmup \(first\):", text, " ms")
        result.mean = find_number(r"Inference \(avg\):", text, " ms")
        result.min = find_number(r"Inference \(min\):", text, " ms")
        result.max = find_number(r"Inference \(max\):", text, " ms")
        result.count = find_count(rf"Inference \(avg\): +{NUMBER} ms \(", text)
        result.resolution = 0.01
    # The warm-up's line comes first.
    if len(counts) >= 2:
        line, stated, step = counts[-1], result.mean, result.resolution
        result.resolution = 0.001
        result.count, result.median = find_count("count=", line), microseconds("median=", line, " ")
        result.min, result.max = microseconds("min=", line), microseconds("max=", line)
        result.mean = microseconds("avg=", line) or microseconds("curr=", line)
        result.first = result.first or microseconds("(?:first|curr)=", counts[0])
        if stated is None:
            result.notes.append("the log ends before its summary")
            return True
        return math.isclose(result.mean or 0, stated, rel_tol=SAME_MEAN, abs_tol=step)
    return True
