"""`edgegauge lab`: the commands of a lab's users, and the group that holds them all."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

import edgegauge
from edgegauge.cli import lab_hosting
from edgegauge.cli.measuring import measure
from edgegauge.cli.options import CommandWithTopics, Keywords, takes
from edgegauge.flags import declared
from edgegauge.flags.commands import DELIVERY_FLAGS

Url = Annotated[
    str | None,
    Option(
        "--lab",
        metavar="URL",
        envvar="EDGEGAUGE_LAB",
        help="The lab's address.  [default: this machine's]",
    ),
]


@takes(given=(declared.MODEL, declared.DEVICE_CLASS), delivery=DELIVERY_FLAGS)
def submit(
    *,
    given: Keywords,
    challenge: Annotated[
        str | None,
        Option(metavar="NAME", help="Enter this challenge. Without one, the job is a `run`."),
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Wait, and show the result.")] = False,
    url: Url = None,
    delivery: Keywords,
) -> None:
    """Queue a model, and print the job's id."""
    from edgegauge.cli.output import wants_files
    from edgegauge.cli.progress import progress_line

    lab = edgegauge.Lab(url)
    with progress_line(quiet="quiet" in delivery) as progress:
        job = lab.submit(**given, challenge=challenge, progress=progress)
    if wait or wants_files(delivery):
        _wait_for_record(lab, job["id"], delivery)
    print(job["id"])


@takes(delivery=DELIVERY_FLAGS)
def status(
    *,
    job: Annotated[str | None, Argument(metavar="[JOB]")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the job's result.")] = False,
    url: Url = None,
    delivery: Keywords,
) -> None:
    """Show a job or its result; or your jobs, the devices and the challenges."""
    import msgspec

    from edgegauge.cli.output import deliver
    from edgegauge.lab.client import describe_state

    lab = edgegauge.Lab(url)
    jobs = [lab.status(job)] if job else lab.jobs()
    if job and (wait or jobs[0]["finished"]):
        _wait_for_record(lab, job, delivery)
    found = {"jobs": jobs}
    if not job:
        found |= {"devices": lab.devices(), "challenges": lab.challenges()}
    described = [each | {"state": describe_state(each)} for each in jobs]
    tables = [
        _table(described, "id title kind state message"),
        _table(found.get("devices", []), "name device_class state out_because"),
        _table(found.get("challenges", []), "name device_class metric left_today"),
    ]

    def write(page: Any) -> None:
        for table in tables:
            page.table(table)

    deliver(write, [(delivery.get("json"), lambda: msgspec.json.encode(found) + b"\n")])


def cancel(job: Annotated[str, Argument(metavar="JOB")], url: Url = None) -> None:
    """Cancel a job. A challenge's job that has started still counts against the quota."""
    found = edgegauge.Lab(url).cancel(job)
    print(found["state"])
    if found.get("is_charged"):
        print("It had started, so it counts against today's quota.", file=sys.stderr)


def delete(jobs: Annotated[list[str], Argument(metavar="JOB...")], url: Url = None) -> None:
    """Delete jobs that have ended, with their results and files."""
    lab = edgegauge.Lab(url)
    for job in jobs:
        lab.delete(job)
    print(f"Deleted: {len(jobs)}.")


def rules(challenge: Annotated[str, Argument(metavar="CHALLENGE")], url: Url = None) -> None:
    """Show a challenge's rules, and how its score is computed."""
    from edgegauge.cli.output import deliver

    found = edgegauge.Lab(url).rules(challenge)
    width = max(map(len, found)) + 2

    def write(page: Any) -> None:
        for name, text in found.items():
            page.say(text, lead=name.ljust(width), lead_style="bold")

    deliver(write, [])


@takes(delivery=[declared.JSON])
def leaderboard(
    challenge: Annotated[str, Argument(metavar="CHALLENGE")],
    delivery: Keywords,
    url: Url = None,
) -> None:
    """Show each entrant's best score."""
    import msgspec

    from edgegauge.cli.output import deliver
    from edgegauge.report.accuracy import describe_metric
    from edgegauge.report.phrases import describe_time
    from edgegauge.report.text import Column

    lab = edgegauge.Lab(url)
    found = lab.leaderboard(challenge)
    (metric,) = (each["metric"] for each in lab.challenges() if each["name"] == challenge)
    table = [
        Column("rank", [str(each["rank"]) for each in found], numeric=True),
        Column("entrant", [each["owner"] for each in found]),
        Column("score", [describe_metric(metric, each["value"]) for each in found], numeric=True),
        Column("accuracy", [f"{each['accuracy']:.2%}" for each in found], numeric=True),
        Column("mean latency", [describe_time(each["mean_ms"]) for each in found], numeric=True),
    ]
    deliver(
        lambda page: page.table(table) if found else page.say("Nobody has a score yet."),
        [(delivery.get("json"), lambda: msgspec.json.encode(found) + b"\n")],
    )


def _wait_for_record(lab: "edgegauge.Lab", job: str, delivery: Keywords) -> None:
    measure(lambda progress, command: lab.wait(job, progress), {}, delivery)


def _table(rows: Sequence[dict[str, Any]], keys: str) -> list[Any]:
    from edgegauge.report.text import Column, filled

    def cell(value: object) -> str:
        return "" if value is None else str(value)

    return filled(
        [Column(key.replace("_", " "), [cell(row[key]) for row in rows]) for key in keys.split()]
    )


def _group(text: str, **commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(help=text, no_args_is_help=True, rich_markup_mode=None)
    for name, command in commands.items():
        group.command(name, cls=CommandWithTopics)(command)
    return group


app = _group(
    "A queue in front of shared devices, with challenges and leaderboards.",
    submit=submit,
    status=status,
    cancel=cancel,
    delete=delete,
    rules=rules,
    leaderboard=leaderboard,
    serve=lab_hosting.serve,
    agent=lab_hosting.agent,
    restore=lab_hosting.restore,
    disqualify=lab_hosting.disqualify,
)
app.add_typer(
    _group(
        "Make, list and revoke tokens.",
        add=lab_hosting.add_token,
        list=lab_hosting.list_tokens,
        revoke=lab_hosting.revoke_token,
    ),
    name="token",
)
app.add_typer(
    _group(
        "Set up, close and remove challenges.",
        add=lab_hosting.add_challenge,
        close=lab_hosting.close_challenge,
        open=lab_hosting.open_challenge,
        remove=lab_hosting.remove_challenge,
    ),
    name="challenge",
)
