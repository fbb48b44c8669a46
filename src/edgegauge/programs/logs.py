"""Any maker's output as a terminal or logcat shows it: whose it is, and what it says."""

import re
from dataclasses import replace

from edgegauge.programs import pasted_text
from edgegauge.programs.program import Program, Result, not_understood, split_after
from edgegauge.programs.registry import PROGRAMS, programs_of

CRASH = re.compile(
    r"^.*(Segmentation fault|Aborted|double free|terminate called|Illegal instruction|Bus error"
    r"|Fatal signal \d+|^Killed$).*",
    re.MULTILINE,
)
# The printed times must resolve this fraction of a call.
COARSE = 0.02
# A sum of float32 times may leave a mean this fraction outside the least and the greatest.
ROUNDING = 1e-3
MAY_BE_CUT = "the log ends with a number that this time comes from, so check that it is whole"


def plain_text(text: str) -> str:
    return pasted_text.plain_text(text, lambda piece: bool(_signed(piece, programs_of())))


def recognise(text: str, runtime: str | None = None) -> list[Program]:
    """With a runtime, its usual program is assumed where the text shows none."""
    found = _signed(text, programs_of(runtime))
    if runtime:
        return found or [PROGRAMS.all[runtime]]
    # A runtime inside another's program, such as a delegate, prints lines of its own.
    speaking = [p for p in found if not all(result.is_silent for result in p.parse(text))]
    return speaking or found


def read_results(program: Program, text: str) -> list[Result]:
    """With what holds for every program: a crash voids its run, and a time must be possible."""
    pieces = split_after(CRASH.pattern, text)
    pieces = [piece for piece in pieces if program.signature.search(piece)] or [text]
    results = []
    for piece in pieces:
        results += _with_unread_lines(program, piece)
        crash = CRASH.search(piece)
        if crash and (results[-1].status == "ok" or results[-1].is_silent):
            results[-1] = results[-1].refuse("failed", f"the program crashed: {crash[0]}")
    return [_vetted(program, result) for result in results]


def _with_unread_lines(program: Program, text: str) -> list[Result]:
    """Parse the text, and add a failure for each result whose line cannot be read."""
    results = program.parse(text)
    if text.rstrip()[-1:].isdigit():
        # If one more digit would change the time, nothing in the log shows that it is whole.
        for ours, longer in zip(results, program.parse(f"{text.rstrip()}0\n"), strict=False):
            if ours.mean and longer.mean and ours.mean != longer.mean:
                ours.notes.append(MAY_BE_CUT)
    if not program.result_line:
        return results
    loose, strict = program.result_line
    unread = [
        Result(model=found.groupdict().get("model")).refuse("failed", not_understood(line))
        for line in text.splitlines()
        if (found := re.search(loose, line)) and not re.search(strict, line)
    ]
    return [each for each in results if not (unread and each.is_silent)] + unread


def _signed(text: str, programs: list[Program]) -> list[Program]:
    # An alternative that shares its parser with the usual program would repeat every row.
    by_signature = {program.signature: program for program in reversed(programs)}
    return [p for p in programs if by_signature[p.signature] is p and p.signature.search(text)]


def _vetted(program: Program, result: Result) -> Result:
    if result.status != "ok":
        return result
    typical = sum(result.times) / len(result.times) if result.times else result.mean
    typical = (result.median or result.first or 0) if typical is None else typical
    if typical <= 0 or min([*result.times, result.first or 0, result.min or 0]) < 0:
        step = f"{result.resolution:g} ms"
        return result.refuse(
            "failed", f"{program.name} printed a time of 0: nothing ran, or it took under {step}"
        )
    if contradiction := _contradiction(result):
        return result.refuse("failed", f"{contradiction}: the log is damaged, or mixes two runs")
    if result.resolution > COARSE * typical:
        note = f"{program.name} prints steps of {result.resolution:g} ms, coarse for this model"
        return replace(result, notes=[*result.notes, note])
    return result


def _contradiction(result: Result) -> str | None:
    """Say which two figures cannot both be true of the same calls."""
    least, greatest = ("least time", result.min), ("greatest time", result.max)
    for centre in (("mean", result.mean), ("median", result.median)):
        for (lower, low), (upper, high) in ((least, greatest), (least, centre), (centre, greatest)):
            if low and high is not None and low > high * (1 + ROUNDING) + result.resolution:
                return f"its {lower}, {low:g} ms, is above its {upper}, {high:g} ms"
    return None
