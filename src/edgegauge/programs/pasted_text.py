"""A program's lines, out of what a terminal, logcat, a CI service or a forum put around them."""

import re
from collections.abc import Callable

COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
# Indentation, Markdown's quotes and code marks, and the time stamps of CI services and `ts`.
MARGIN = re.compile(
    r"(?:[\s>`]|&gt;|\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?(?= |$)|\[\d\d:\d\d:\d\d(?:\.\d+)?\] (?!:))*"
)
STAMP = r"(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d+(?: [-+]\d{4})? +"
LEVEL = r"(?P<level>[VDIWEF])"
PROCESS = r"(?P<process>\d+)"
LOGCAT = (
    # threadtime, with or without the user.
    re.compile(rf"{STAMP}(?:\S+ +)?{PROCESS} +\d+ +{LEVEL} [^:]*(?::|$)"),
    # time and brief.
    re.compile(rf"(?:{STAMP})?{LEVEL}/[^:(]{{1,60}}\( *{PROCESS}\):"),
    # Android Studio's old window, and tag.
    re.compile(rf"(?:{STAMP})?(?:{PROCESS}-\d+/\S+ +)?{LEVEL}/[^:]{{1,60}}:"),
    # Its new window.
    re.compile(rf"{STAMP}{PROCESS}-\d+ +\S+ +\S+ +{LEVEL}(?: |$)"),
)
MAX_LINE = 2000
# llama-bench puts a test, or all its samples, on one line of JSON.
JSON_LINE, MAX_JSON_LINE = re.compile(r'\{"build_commit"|"samples_[nt]s":'), 50_000


def plain_text(text: str, is_benchmark: Callable[[str], bool]) -> str:
    """logcat mixes all of a phone's processes. Each benchmark's lines are put together, and those
    of other processes are left out."""
    lines = [_plain_line(line) for line in COLOURS.sub("", text).splitlines()]
    by_process: dict[str | None, list[str]] = {}
    process = None
    for said_by, line in lines:
        # A line with no prefix continues the one before it.
        process = said_by or process
        by_process.setdefault(process, []).append(line)
    pieces = {process: "\n".join(said) for process, said in by_process.items()}
    wanted = {process for process, piece in pieces.items() if process and is_benchmark(piece)}
    if not wanted:
        return "".join(f"{line}\n" for _, line in lines)
    return "".join(f"{piece}\n" for process, piece in pieces.items() if process in {None, *wanted})


def _plain_line(line: str) -> tuple[str | None, str]:
    """The process that logged it, where logcat says so, and the line."""
    limit = MAX_JSON_LINE if JSON_LINE.search(line, 0, MAX_LINE) else MAX_LINE
    line = line[:limit].replace("\N{NO-BREAK SPACE}", " ")
    line = MARGIN.sub("", line, count=1).rstrip(" \t`")
    for pattern in LOGCAT:
        if prefix := pattern.match(line):
            said = line[prefix.end() :].strip()
            is_error = prefix["level"] in "EF" and not said.startswith("ERROR: ")
            return prefix["process"], f"ERROR: {said}" if is_error else said
    return None, line
