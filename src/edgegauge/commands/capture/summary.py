"""What edgegauge says when a capture has ended."""

import os
import re
import shlex
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from edgegauge import limits
from edgegauge.commands.capture.folder import CaptureFolder, Ending
from edgegauge.data.capture.folder import Capture
from edgegauge.errors import InputError
from edgegauge.recorder.destination import FAULT, IMPORTED, STARTED
from edgegauge.report.text import safe

MOST_LISTED = 10
PYTHON = re.compile(r"(python|pypy)[\d.]*\w?")
# Among Python's own options, one that keeps it from PYTHONPATH or from sitecustomize.
ISOLATING = re.compile(r"-[bBdiOPqsuvx]*([IES])")
RECORDED = "ONNX Runtime, LiteRT's Interpreter or OpenVINO"


def print_summary(
    folder: CaptureFolder,
    notes: Sequence[str],
    ending: Ending,
    command: Sequence[str] = (),
    exit_status: int | None = None,
) -> None:
    """Print it to stderr. A block inside a program has no command and no exit status."""
    try:
        lines = _summary(Capture(folder.path), folder, notes, ending, command, exit_status)
    except InputError as error:
        lines = [f"warning: the capture cannot be read: {error}"]
    if sys.stderr:
        print("\n".join(map(safe, lines)), file=sys.stderr)


def _summary(
    capture: Capture,
    folder: CaptureFolder,
    notes: Sequence[str],
    ending: Ending,
    command: Sequence[str],
    exit_status: int | None,
) -> list[str]:
    lines = []
    if ending != "finished":
        kept = " What was recorded until then is kept." if capture.models else ""
        lines.append(f"warning: {_describe_ending(ending, exit_status)}.{kept}")
    lines += _losses(capture, notes, folder.destination.max_bytes)
    if capture.models:
        lines += _contents(capture, folder.shown)
    elif capture.skipped or any(note.startswith(FAULT) for note in notes):
        lines.append(f"warning: nothing was recorded in {folder.shown}.")
    else:
        cause = _why_no_calls(notes, command, ending)
        lines.append(f"warning: nothing was recorded in {folder.shown}: {cause}")
    return lines


def _describe_ending(ending: Ending, exit_status: int | None) -> str:
    if ending == "interrupted":
        return "the program was interrupted"
    if exit_status is None:
        return "the block ended with an exception"
    if exit_status >= 0:
        return f"the program failed with exit code {exit_status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"the program was ended by {names.get(-exit_status, f'signal {-exit_status}')}"


def _losses(capture: Capture, notes: Sequence[str], max_bytes: int) -> Iterator[str]:
    for reason, count in capture.skipped.most_common(MOST_LISTED):
        yield f"warning: {_count(count, 'call')} could not be recorded: {reason}."
    if rest := capture.skipped.most_common()[MOST_LISTED:]:
        calls = _count(sum(count for _, count in rest), "call")
        yield f"warning: {calls} could not be recorded for other reasons."
    for note in notes:
        if note.startswith(FAULT):
            yield f"warning: calls may be missing: the recorder failed ({note[len(FAULT) :]})."
    if lacking := sum(each.calls - each.calls_with_values for each in capture.models):
        yield (
            f"warning: the inputs reached the limit of {limits.describe_bytes(max_bytes)}, so only "
            f"shapes and times were kept for {_count(lacking, 'call')}. Raise "
            "--max-size to keep more values."
        )


def _contents(capture: Capture, shown: str) -> Iterator[str]:
    counts = Counter[str]()
    for each in capture.models:
        counts[each.name] += each.calls
    size = sum(path.stat().st_size for path in capture.folder.rglob("*") if path.is_file())
    calls, models = _count(counts.total(), "call"), _count(len(counts), "model")
    yield f"captured {calls} of {models} in {shown} ({limits.describe_bytes(size)})"
    listed = dict(counts.most_common(MOST_LISTED))
    width = max(map(len, listed))
    for name, count in listed.items():
        yield f"  {name:<{width}}  {_count(count, 'call')}"
    if len(counts) > len(listed):
        yield f"  and {len(counts) - len(listed)} more"
    yield "The folder holds your data: the inputs of every call. Share it only as you would those."
    yield f"Next: edgegauge run {shlex.quote(shown)}"


def _why_no_calls(notes: Sequence[str], command: Sequence[str], ending: Ending) -> str:
    if STARTED not in notes:
        return _why_not_started(command)
    if ending != "finished":
        return "it ended before any call of a model had returned."
    subject = "the program" if command else "the block"
    imported = [note.removeprefix(IMPORTED) for note in notes if note.startswith(IMPORTED)]
    if imported:
        return (
            f"{' and '.join(imported)} had been imported, but {subject} called no model from "
            "Python. Check that it runs a model. Calls that a library makes from C++ cannot be "
            "recorded."
        )
    return (
        f"{subject} did not import {RECORDED}. Calls that a library makes from C++ (e.g. "
        "sherpa-onnx or MediaPipe) cannot be recorded. Measure its model's file with "
        "`edgegauge run MODEL`."
    )


def _why_not_started(command: Sequence[str]) -> str:
    if not command:
        return "the folder was removed or changed meanwhile. Leave it alone until the end."
    words = [*_interpreter_line(command[0]), *command]
    for index, word in enumerate(words):
        if PYTHON.fullmatch(os.path.basename(word)):
            if option := _isolating_option(words[index + 1 :]):
                return f"Python's option -{option} keeps the recorder from loading. Leave it out."
            return (
                "Python did not load the recorder. It needs Python 3.9 or later, and the "
                "PYTHONPATH that edgegauge sets."
            )
    return (
        f"{command[0]} started no Python that loaded the recorder. Only Python programs can be "
        "recorded, and not with -I, -E or -S, another PYTHONPATH, or in a container. Capture the "
        "Python command itself, or measure the model's file with `edgegauge run MODEL`."
    )


def _interpreter_line(program: str) -> list[str]:
    """The words of a script's #! line."""
    try:
        with open(shutil.which(program) or program, "rb") as file:
            line = file.readline(1024)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def _isolating_option(arguments: Sequence[str]) -> str | None:
    words = iter(arguments)
    for word in words:
        if found := ISOLATING.match(word):
            return found[1]
        if word in ("-W", "-X"):
            next(words, None)
        elif not word.startswith("-") or word[:2] in ("-c", "-m"):
            break
    return None


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
