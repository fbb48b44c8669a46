"""Makes environments from conda-forge, for programs that have no wheel."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgegauge.envs.host_lock import heavy_work
from edgegauge.envs.versions import VersionList, installer_error

CHANNEL = ("--override-channels", "--channel", "conda-forge")


def find_conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def create_with_conda(
    conda: str, folder: Path, requirements: Sequence[str], tested: VersionList | None
) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    specs = pinned_specs(requirements, tested.read()) if tested else requirements
    with heavy_work():
        finished = subprocess.run(
            # Not --quiet, with which micromamba does not say why it failed.
            [conda, "create", "--yes", "--prefix", str(folder), *CHANNEL, *specs],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if finished.returncode:
        said = finished.stderr.strip() or finished.stdout.strip()
        raise installer_error(
            f"{folder.name} could not be installed. It needs conda-forge. "
            f"{Path(conda).name} said: {said[-800:]}",
            said,
        )


def pinned_specs(requirements: Sequence[str], pins: Mapping[str, str]) -> list[str]:
    """Return the listed versions, each with the build that `name=version=build` asks for."""
    parts = (requirement.split("=") for requirement in requirements)
    builds = {part[0]: f"={part[2]}" for part in parts if len(part) == 3 and part[1]}
    return [f"{name}=={version}{builds.get(name, '')}" for name, version in pins.items()]
