"""What a suite would do, for `--dry-run`."""

import os

from edgegauge.commands.suite.plan import SuitePlan
from edgegauge.engine.budget import usual_budget
from edgegauge.engine.tokens.workload import SECONDS_PER_ROW, USUAL_THREADS
from edgegauge.report.conditions import duration
from edgegauge.report.text import Page, plural

# Where the suite names no runtime, and only the target can say how many it has.
USUAL_CANDIDATES = 6


def write_dry_run(page: Page, plan: SuitePlan) -> None:
    timing, seconds, count = plan.timing, 0.0, 0
    for part in plan.parts:
        rows = sum(line.rows for line in part.lines) or USUAL_CANDIDATES * len(plan.threads)
        timed = usual_budget(timing, rows, None if part.language is None else SECONDS_PER_ROW)
        budget = timed * (2 if timing.rate else 1) + rows * (timing.sustain or 0)
        seconds, count = seconds + budget, count + rows * len(plan.targets)
        page.heading(f"{part.name or os.path.basename(part.source)}: {duration(budget)}")
        for line in part.lines:
            page.say(line.text + (f" ({line.rows} rows)" if line.rows > 1 else ""), lead="  ")
        if not part.lines:
            page.say("every installed runtime that suits it", lead="  ")
        for key, path in part.options.files.items():
            page.say(f"{key} takes {path}", lead="  file  ")
    about = "" if all(part.lines and part.language is None for part in plan.parts) else "about "
    threads = ", ".join(str(each or "auto") for each in plan.threads)
    if plan.suite.threads is None and any(part.language is not None for part in plan.parts):
        threads += f" (up to {USUAL_THREADS} for a language model)"
    caveat = "" if timing.time else "; a plain decision takes less, and a close one more"
    caveat = "; with `runs`, the models' speed decides" if timing.runs else caveat
    caveat = "; `until` may end it sooner" if timing.until else caveat
    page.conclude(
        f"{about}{plural(count, 'row')} on {', '.join(plan.targets)} with threads {threads}, in "
        f"about {duration(seconds)} besides conversion and cooling{caveat}."
    )
    for name, program in plan.suite.programs.items():
        if program.build:
            page.say(f"{name}, only with --rebuild: {program.build}", lead="build    ")
    for file in dict.fromkeys(file for part in plan.parts for file in part.files):
        if not os.path.exists(file):
            page.say(file, lead="missing  ", lead_style="yellow")
