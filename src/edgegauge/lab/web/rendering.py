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
        "when": _when,
        "ms": describe_time,
        "size": limits.describe_bytes,
        "metric": describe_metric,
        "metrics": METRICS,
    }
    return HTMLResponse(template.render(shared | values), status)


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))
