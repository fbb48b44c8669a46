"""The wheels that `install` has unpacked on a board."""

from edgegauge.envs.marker import COMPLETE, Marker, parse_marker
from edgegauge.envs.wheels import is_outdated_on_board
from edgegauge.targets.connection import Connection
from edgegauge.worker.adapter import Runtime

READ_MARKER = f'cd "$1" && {{ cat {COMPLETE} || true; }}'
READ_SECONDS = 60


def marker_on_board(connection: Connection, runtime: Runtime) -> Marker | None:
    """Return None if `install` did not put the runtime there (e.g. it is the board's own)."""
    if not connection.site.packages:
        return None
    folder = f"{connection.site.packages}/{runtime.name}"
    finished = connection.execute(["sh", "-c", READ_MARKER, "sh", folder], READ_SECONDS)
    return parse_marker(finished.stdout.decode(errors="replace")) if finished.status == 0 else None


def has_outdated_wheels(connection: Connection, runtime: Runtime) -> bool:
    marker = marker_on_board(connection, runtime)
    return marker is not None and is_outdated_on_board(runtime, marker)
