"""A job's life in the database, on SQLite and on PostgreSQL."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from rigs.lab import RULES
from support import FIXTURES

import edgegauge
from edgegauge.lab import accounts, challenges, health, queue, tables, views
from edgegauge.lab.device_config import DeviceConfig, register
from edgegauge.lab.isolation import Outcome
from edgegauge.lab.reaper import Reaper
from edgegauge.lab.refusal import RefusalError

ADMIN = accounts.Caller("admin", "admin")
STORED = FIXTURES / "released" / "format1"


@pytest.fixture
def cup(database, pictures, tmp_path):
    (tmp_path / "cup.toml").write_text(RULES)
    challenges.add_challenge(
        database, "cup", tmp_path / "cup.toml", "phone", 3, data=pictures.folder
    )
    return challenges.find_challenge(database, "cup")


def enter(database, cup, owner="entrant"):
    accounts.make_token(database, owner, None)
    return queue.admit(database, owner, "score", {"models": ["m"]}, {}, "phone", cup)


def state(database, job):
    return views.find_job(database, ADMIN, job)


def offer_device(database, session="first"):
    offer = DeviceConfig(
        database="", name="one", target="local", device_class="phone", description=""
    )
    register(database, offer, session)


def test_the_migrations_make_the_declared_schema_and_a_newer_one_is_left_alone(database):
    options = {
        "include_name": lambda name, kind, _: kind != "table" or name in tables.metadata.tables
    }
    with database.migrate().engine.connect() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []
    database.change(sa.text("UPDATE lab_version SET version_num = '9999'"))
    with pytest.raises(edgegauge.InputError, match="newer edgegauge"):
        database.migrate()


def test_the_database_itself_holds_the_quota(database, cup):
    def attempt(_):
        try:
            return queue.admit(database, "entrant", "score", {"models": ["m"]}, {}, "phone", cup)
        except RefusalError:
            return None

    accounts.make_token(database, "entrant", None)
    with ThreadPoolExecutor(50) as pool:
        admitted = sorted(filter(None, pool.map(attempt, range(50))))
    workflows = database.queue.list_workflows()
    assert len(admitted) == 3
    assert sorted(each.workflow_id for each in workflows) == [f"{job}-1" for job in admitted]
    assert sorted(each.input["args"][0] for each in workflows) == admitted


def test_cancelling_refunds_only_what_never_started_and_tomorrow_renews(database, cup):
    waiting, started, _ = (enter(database, cup) for _ in range(3))
    queue.claim(database, started, 1, "one")
    assert queue.cancel(database, waiting) and queue.cancel(database, started)
    assert not queue.claim(database, waiting, 1, "one")
    assert not queue.report_progress(database, started, 1, "")
    assert state(database, enter(database, cup)).place == 2
    with pytest.raises(RefusalError, match="quota of 3"):
        enter(database, cup)
    database.change(tables.jobs.update().values(submitted=tables.jobs.c.submitted - 86_400))
    assert enter(database, cup)


def test_tries_are_bounded_and_a_late_result_is_dropped(database, cup):
    job, later = enter(database, cup), enter(database, cup)
    for ticket in range(1, 4):
        assert state(database, job).place == 1, "it keeps its place"
        assert queue.claim(database, job, ticket, "one")
        queue.retry(database, job, ticket, "its cable fell out.")
        queue.finish(database, job, ticket, edgegauge.load_record(STORED / "score.json"), "late")
    assert state(database, job).state == "failed" and "cable" in state(database, job).message
    assert database.rows(sa.select(tables.results)) == [] and state(database, later).place == 1
    assert views.list_challenges(database, accounts.Caller("entrant", ""))[0].left_today == 2


def test_each_entrant_stands_with_their_best_and_ties_go_to_the_earlier(database, cup):
    record = edgegauge.load_record(STORED / "score.json")
    for owner, value in (("a", 0.5), ("b", 0.7), ("a", 0.7), ("c", 0.9), ("c", 0.1)):
        record.rows[0].score.value = value
        queue.finish(database, enter(database, cup, owner), 1, record, "")
    found = views.leaderboard(database, accounts.Caller("a", "entrant"), "cup")
    assert [(each.owner, each.value, bool(each.job)) for each in found] == [
        ("c", 0.9, False),
        ("b", 0.7, False),
        ("a", 0.7, True),
    ]


def test_only_silence_that_the_server_witnessed_counts(database):
    now = 0
    reaper = Reaper(database, 5, lambda: now)
    offer_device(database)
    for step in (1, 1, 1000, 1):
        now += step
        reaper.sweep()
    assert views.list_devices(database)[0].state == "ready"
    for _ in range(2):
        now += 1
        reaper.sweep()
    assert views.list_devices(database)[0].state == "offline"


def test_a_device_that_drifts_or_keeps_failing_is_out_until_restored(database):
    record, times = edgegauge.load_record(STORED / "run.json"), [1, 3, 1.1, 2, 2, 2, 2, 2, 2]

    def control(task):
        found = copy.deepcopy(record)
        del found.rows[1:]
        found.rows[0].latency_ms.min = times.pop(0)
        return Outcome(found)

    offer_device(database)
    watch = health.Health(database, "one", 0.25, control)
    assert [watch.check() for _ in range(3)] == [True, True, False], "one odd control is noise"
    (device,) = views.list_devices(database)
    assert device.state == "out" and "from 1 ms to 2 ms" in device.out_because
    health.restore(database, "one")
    assert watch.check() and views.list_devices(database)[0].state == "ready"
    assert [watch.note_job("lost") for _ in range(3)] == [True, True, False]
    assert "3 jobs in a row" in views.list_devices(database)[0].out_because
