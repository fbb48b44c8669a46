"""Profiles in the Trace Event format, which Perfetto opens."""

import msgspec

from edgegauge.record.schema import Record


def to_trace(record: Record) -> bytes:
    """One typical call for each row: its operators end to end, on a track for each backend."""
    events: list[dict[str, object]] = []
    for process, row in enumerate(record.rows, 1):
        if not (operators := row.profile and row.profile.operators):
            continue
        runners = {name: n for n, name in enumerate(dict.fromkeys(o.backend for o in operators), 1)}
        titles = [("process_name", 0, row.id)]
        titles += (("thread_name", runner, name) for name, runner in runners.items())
        events += (
            {"ph": "M", "name": kind, "pid": process, "tid": runner, "args": {"name": name}}
            for kind, runner, name in titles
        )
        # In whole nanoseconds, so that rounding cannot make neighbours overlap.
        clock = 0
        for operator in operators:
            duration = round(1e6 * operator.ms)
            place = {"pid": process, "tid": runners[operator.backend]}
            span = {"ph": "X", "ts": clock / 1000, "dur": duration / 1000}
            events.append({"name": operator.type, **place, **span, "args": operator})
            clock += duration
    return msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ns"}) + b"\n"
