"""Any maker's output as a terminal or logcat shows it: whose it is, and what it says."""

import re
from dataclasses import replace

from edgegauge.programs.program import Program, Result
from edgegauge.programs.registry import PROGRAMS

COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
STAMP = r"(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d+ +"
# logcat's threadtime, its time and brief, and Android Studio's old and new window.
LOGCAT = re.compile(
    rf"{STAMP}\d+ +\d+ ([VDIWEF]) [^:]*: ?"
    rf"|(?:{STAMP})?(?:\d+-\d+/\S+ +)?([VDIWEF])/[^:]{{1,60}}: ?"
    rf"|{STAMP}\d+-\d+ +\S+ +\S+ +([VDIWEF])  "
)
MAX_LINE = 2000
CRASH = re.compile(
    r"^.*(Segmentation fault|Aborted|double free|terminate called|Illegal instruction|Bus error"
    r"|Fatal signal \d+|^Killed$).*",
    re.MULTILINE,
)
# The printed times must resolve this fraction of a call.
COARSE = 0.02


def plain_text(text: str) -> str:
    lines = []
    for line in COLOURS.sub("", text).splitlines():
        if prefix := LOGCAT.match(line):
            is_error = any(level in ("E", "F") for level in prefix.groups())
            line = ("ERROR: " if is_error else "") + line[prefix.end() :]
        lines.append(line[:MAX_LINE].rstrip())
    return "\n".join(lines) + "\n"


def recognise(text: str) -> list[Program]:
    return [program for program in PROGRAMS.all.values() if program.signature.search(text)]


def read_results(program: Program, text: str) -> list[Result]:
    """With what holds for every program: a crash voids the last result, and 0 is no time."""
    results = program.parse(text)
    if (crash := CRASH.search(text)) and results[-1].status == "ok":
        results[-1] = results[-1].refuse("failed", f"the program crashed: {crash[0]}")
    return [_vetted(program, result) for result in results]


def _vetted(program: Program, result: Result) -> Result:
    typical = sum(result.times) / len(result.times) if result.times else result.mean
    if result.status != "ok":
        return result
    typical = (result.first or 0) if typical is None else typical
    if typical <= 0 or min([*result.times, result.first or 0, result.min or 0]) < 0:
        step = f"{result.resolution:g} ms"
        return result.refuse(
            "failed", f"{program.name} printed a time of 0: nothing ran, or it took under {step}"
        )
    if result.resolution > COARSE * typical:
        note = f"{program.name} prints steps of {result.resolution:g} ms, coarse for this model"
        return replace(result, notes=[*result.notes, note])
    return result
