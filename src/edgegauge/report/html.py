"""A page as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from edgegauge.report.text import Block, Charts, Conclusion, Heading, Page, Prose, safe

TEMPLATES = Path(__file__).with_name("templates")


class Script(NamedTuple):
    code: Markup
    permit: Markup


def to_html(page: Page, answer: str, facts: str) -> str:
    """`answer` leads the page, and `facts` stand under it."""
    blocks = [
        block
        for block in page.blocks
        if not (isinstance(block, Conclusion) and block.text == answer)
    ]
    sections: list[list[Block]] = [[]]
    for block in blocks:
        if isinstance(block, Heading) and block.is_major:
            sections.append([])
        sections[-1].append(block)
    parts = (list(_parts(section)) for section in sections)
    return (
        environment()
        .get_template("report.html")
        .render(answer=answer, facts=facts, sections=filter(None, parts))
    )


@cache
def environment(*folders: Path) -> jinja2.Environment:
    """Templates in `folders` can build on the report's."""
    loader = jinja2.FileSystemLoader([*folders, TEMPLATES])
    made = jinja2.Environment(
        loader=loader,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )
    style = Markup((TEMPLATES / "page.css").read_text("utf-8"))
    made.globals |= {"style": style, "sorting": inline_script(TEMPLATES / "sort.js")}
    return made


@cache
def inline_script(path: Path) -> Script:
    """A page's policy lets only scripts with these hashes run."""
    code = path.read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return Script(Markup(code), Markup(f"'sha256-{digest}'"))


def _printable(value: object) -> object:
    return safe(value) if type(value) is str else value


def _parts(section: list[Block]) -> Iterator[tuple[str, object]]:
    for is_list, run in groupby(
        section, lambda block: isinstance(block, Prose) and bool(block.lead)
    ):
        if is_list:
            yield "List", list(run)
            continue
        for block in run:
            if isinstance(block, Charts):
                yield from (("Chart", chart) for chart in block.make() if chart)
            elif block:
                yield type(block).__name__, block
