"""Whether the installation that a worker starts from is due for renewal."""

from edgegauge.envs.libraries import has_outdated_libraries, installed_folder
from edgegauge.envs.marker import offer_renewal
from edgegauge.envs.tools import warn_if_outdated
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.targets.connection import Connection
from edgegauge.targets.installed_wheels import has_outdated_wheels


def renewal_command(connection: Connection, runtime: KnownRuntime) -> str | None:
    """Return the command that renews a located runtime's libraries or wheels, if they need it."""
    declared, platform, target = runtime.declared, connection.site.platform, connection.target
    command = f"edgegauge install {runtime.name}"
    if target.is_remote:
        command += f" --target {target.name}"
    if runtime.library:
        assert platform
        is_installed = runtime.library.folder == str(installed_folder(declared, platform))
        is_due = is_installed and has_outdated_libraries(declared, platform)
        return f"{command} --native" if is_due else None
    is_users_own = runtime.python or runtime.executable
    return command if not is_users_own and has_outdated_wheels(connection, declared) else None


def warn_if_due(connection: Connection, runtime: KnownRuntime) -> None:
    if command := renewal_command(connection, runtime):
        offer_renewal(runtime.name, command)
    elif runtime.python and not connection.target.is_remote:
        warn_if_outdated(runtime.python)
