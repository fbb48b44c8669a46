"""How busy a lab keeps simulated devices, and how quickly its pages answer when it is full.

Usage: python benchmarks/lab.py [URL_OF_AN_EMPTY_DATABASE]

The server, the queue and the devices' processes are real. Only the job is a sleep of 2 s.
"""

import gzip
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import sqlalchemy as sa

import edgegauge
from edgegauge.lab import accounts, device, queue, tables
from edgegauge.lab.agent import offering
from edgegauge.lab.database import Database
from edgegauge.lab.device_config import DeviceConfig
from edgegauge.lab.health import CONTROL
from edgegauge.lab.isolation import GLANCE_SECONDS, Outcome, Task, Watcher

DEVICES, JOBS, JOB_SECONDS = 20, 1000, 2.0
RESULTS, ENTRANTS, REQUESTS = 100_000, 2000, 100
STORED = Path(__file__).parent.parent / "tests" / "fixtures" / "released" / "format1"


class Simulated(device.Device):
    def perform(self, task: Task, watch: Watcher = lambda text: True) -> Outcome:
        until = time.monotonic() + JOB_SECONDS * (task is not CONTROL)
        while (left := until - time.monotonic()) > 0 and watch("sleeping"):
            time.sleep(min(left, GLANCE_SECONDS))
        record = edgegauge.load_record(STORED / "run.json")
        del record.rows[1:]
        return Outcome(record)


def fill(database: Database) -> None:
    """One entrant has half of all results."""
    names, chance = [f"entrant {n}" for n in range(ENTRANTS)], random.Random(0)
    record = gzip.compress((STORED / "score.json").read_bytes())
    empty = {"device_class": "simulated", "arguments": "{}", "files": "{}"}
    done = {"kind": "score", "title": "model.tflite", "challenge": "cup", "state": "done"}
    done |= {"is_charged": True, "ticket": 1, "tries": 1, "finished": time.time(), **empty}
    owners = [chance.choice(names) if n % 2 else names[0] for n in range(RESULTS)]
    best = {owner: n for n, owner in enumerate(owners)}
    rows = {
        tables.users: [{"name": name, "role": "entrant", "stored_bytes": 0} for name in names],
        tables.challenges: [{"name": "cup", "daily_quota": 3, "metric": "within_budget", **empty}],
        tables.jobs: [
            {"id": f"old{n}", "owner": owner, "submitted": time.time() - 60 * (RESULTS - n), **done}
            for n, owner in enumerate(owners)
        ],
        tables.results: [{"job": f"old{n}", "record": record} for n in range(RESULTS)],
        tables.standings: [
            {"challenge": "cup", "owner": owner, "job": f"old{n}", "submitted": n}
            | {name: chance.random() for name in ("value", "accuracy", "mean_ms")}
            for owner, n in best.items()
        ],
    }
    with database.engine.begin() as connection:
        for table, values in rows.items():
            connection.execute(table.insert(), values)


def time_pages(url: str, tokens: list[str]) -> None:
    pages = [
        "/",
        f"/?before={RESULTS // 2}",
        "/submit",
        "/devices",
        "/challenges/cup",
        "/jobs/old0",
    ]
    with httpx.Client(base_url=url, trust_env=False) as client:
        for page in pages:
            worst = 0.0
            for token in tokens if page != pages[-1] else tokens[:2]:
                headers = {"authorization": f"Bearer {token}"}
                replies = [
                    client.get(page, headers=headers).raise_for_status() for _ in range(REQUESTS)
                ]
                worst = max(worst, np.percentile([r.elapsed.total_seconds() for r in replies], 95))
            print(f"  {page}: p95 {1000 * worst:.0f} ms for the slowest user", flush=True)


def drain(database: Database) -> None:
    terms = {"database": database.url, "target": "", "device_class": "simulated", "description": ""}
    offers = [DeviceConfig(name=f"device {n}", **terms) for n in range(DEVICES)]
    jobs = tables.jobs
    with offering(database, offers, [sys.executable, __file__, "device"]):
        while database.row(sa.select(jobs.c.id).where(jobs.c.state.in_(queue.OPEN)).limit(1)):
            time.sleep(1)
    times = sa.select(jobs.c.device, jobs.c.started, jobs.c.finished, jobs.c.tries, jobs.c.state)
    found = database.rows(times.filter_by(owner="member").order_by(jobs.c.started))
    assert {(job.state, job.tries) for job in found} == {("done", 1)}
    # From when the last device's process is up, until the queue is empty.
    start = max({job.device: job.started for job in reversed(found)}.values())
    end = found[-1].started
    asleep = sum(
        max(0, min(job.started + JOB_SECONDS, end) - max(job.started, start)) for job in found
    )
    whole = max(job.finished for job in found) - found[0].started
    print(
        f"  {len(found)} jobs on {len({job.device for job in found})} devices: "
        f"{asleep / DEVICES / (end - start):.1%} busy while jobs wait, "
        f"{JOBS * JOB_SECONDS / DEVICES / whole:.1%} from the first start to the last end"
    )


def main(address: str) -> None:
    database = Database(address).migrate()
    fill(database)
    users = {"entrant 0": None, "admin": "admin", "member": "member"}
    tokens = [accounts.make_token(database, name, role) for name, role in users.items()]
    for _ in range(JOBS):
        queue.admit(database, "member", "run", {"models": ["model.tflite"]}, {}, "simulated")
    command = [sys.executable, "-m", "edgegauge", "lab", "serve", "--port=0", "--database", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            print(f"{database.engine.name}, with {RESULTS:,} results and {JOBS:,} jobs waiting")
            time_pages(server.stdout.readline().split()[-1], tokens)
            drain(database)
        finally:
            server.terminate()


if __name__ == "__main__":
    if sys.argv[1:] == ["device"]:
        device.main(Simulated)
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else f"{folder}/lab.sqlite")
