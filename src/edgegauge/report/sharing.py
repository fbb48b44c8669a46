"""Reports are made to be sent, so they show `~` for the home folder. The record keeps the paths."""

import re
from collections.abc import Sequence
from typing import TypeVar

from edgegauge.files.home import Home
from edgegauge.record.schema import Document, Quantizing, Record, Tuning
from edgegauge.report.text import Code, Page

AnyDocument = TypeVar("AnyDocument", bound=Document)

# Where records are saved by default, which tells the home of a record from another machine.
SAVED_UNDER = re.compile(r"(/.+)/(?:\.local/share|Library/Application Support)/edgegauge/records/")


def home_of(documents: Sequence[Document]) -> Home:
    paths = (each.path or "" for each in documents if isinstance(each, Record))
    return Home(found[1] for path in paths if (found := SAVED_UNDER.match(path)))


def for_sending(documents: Sequence[AnyDocument]) -> list[AnyDocument]:
    """Return copies without the home folder, except in commands that are lists of words.

    Those can lose it only once they are quoted for a shell: see `hide_home_in_commands`.
    """
    home = home_of(documents)
    copies = [home.hide_all(each) for each in documents]
    for original, copy in zip(documents, copies, strict=True):
        if isinstance(original, Record) and isinstance(copy, Record):
            _keep_code_working(original, copy, home)
    return copies


def hide_home_in_commands(page: Page, home: Home) -> None:
    page.blocks = [
        Code(home.hide_in_shell(block.text)) if isinstance(block, Code) else block
        for block in page.blocks
    ]


def _keep_code_working(original: Record, copy: Record, home: Home) -> None:
    copy.command, copy.repeat = original.command, original.repeat
    commands = set()
    for row, copied in zip(original.rows, copy.rows, strict=True):
        if row.program and row.program.command and copied.program:
            commands.add(row.program.command)
            copied.program.command = home.hide_in_shell(row.program.command)
    if isinstance(original, Quantizing) and isinstance(copy, Quantizing):
        copy.advice.eval_command = original.advice.eval_command
    if isinstance(original, Tuning) and isinstance(copy, Tuning):
        searches = ([each.search, *each.more_searches] for each in (original, copy))
        for ours, theirs in zip(*searches, strict=True):
            hide = home.hide_in_shell if ours.snippet in commands else home.hide_in_python
            theirs.snippet = ours.snippet and hide(ours.snippet)
