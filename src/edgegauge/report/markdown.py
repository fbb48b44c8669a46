"""A page as GitHub's Markdown, in which no name becomes markup."""

import re
from collections.abc import Iterator

from edgegauge.report.text import COMMAND, Code, Conclusion, Heading, Page, Prose, Table, safe

# An underscore within a word is no markup, and most models have one.
SPECIAL = re.compile(
    r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=](?= |$)|(?<=^\d)[.)](?= )"
)
ENTITIES = str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;"})


def to_markdown(page: Page) -> str:
    return re.sub("\n{3,}", "\n\n", "\n".join(_lines(page))).strip() + "\n"


def escape(text: str) -> str:
    return _escaped(safe(text).strip())


def _prose(text: str) -> str:
    """Every second piece is a command."""
    pieces = COMMAND.split(safe(text).strip())
    return "".join(f"`{each}`" if n % 2 else _escaped(each) for n, each in enumerate(pieces))


def _escaped(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", text).translate(ENTITIES)


def _lines(page: Page) -> Iterator[str]:
    for block in page.blocks:
        match block:
            case Heading(text, is_major):
                yield f"\n{'##' if is_major else '###'} {escape(text)}\n"
            case Conclusion(text):
                yield f"\n**{_prose(text)}**\n"
            case Prose(text, _, lead, _) if lead.strip():
                yield f"- **{escape(lead)}** {_prose(text)}"
            case Prose(text):
                yield f"\n{_prose(text)}\n"
            case Code(text):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                yield from ("", fence, *map(safe, text.splitlines()), fence, "")
            case Table():
                columns = block.document_columns
                cells = [[*map(escape, (c.heading, *c.cells))] for c in columns]
                for column, each in zip(columns, cells, strict=True):
                    each.insert(1, "--:" if column.numeric else "---")
                yield from ("", *(f"| {' | '.join(row)} |" for row in zip(*cells, strict=True)), "")
