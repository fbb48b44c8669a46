"""The lab's templates, which build on the report's."""

import time
from pathlib import Path

from fastapi.responses import HTMLResponse

from edgegauge import limits
from edgegauge.lab.accounts import Caller
from edgegauge.report.accuracy import METRICS, describe_metric
from edgegauge.report.html import environment, inline_script
from edgegauge.report.phrases import describe_time

TEMPLATES = Path(__file__).with_name("templates")
SEE_OTHER = 303


def page(name: str, caller: Caller | None, status: int = 200, /, **values: object) -> HTMLResponse:
    template = environment(TEMPLATES).get_template(f"{name}.html")
    shared = {
        "caller": caller,
        "here": name,
        "live": inline_script(TEMPLATES / "live.js"),
        "upload": inline_script(TEMPLATES / "upload.js"),
        "sentence": _sentence,
        "when": _when,
        "ms": describe_time,
        "size": limits.describe_bytes,
        "metric": describe_metric,
        "metrics": METRICS,
    }
    return HTMLResponse(template.render(shared | values), status)


def _sentence(text: str) -> str:
    """Return it with a capital, unless it starts with a file's name."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))
