"""Makes one of the conda-forge environments that `.ci/run` needs, unless it is up to date.

Usage: ci_conda.py NAME FOLDER
"""

import sys
from pathlib import Path

from edgegauge.envs.conda import create_with_conda
from edgegauge.envs.marker import Marker, read_marker
from edgegauge.envs.versions import VersionList, install_tested

VERSIONS = Path(__file__).parents[1] / "versions"
ENVIRONMENTS = {
    # Software Vulkan for the GPU paths. Debian 12's Mesa is too old for WebGPU.
    "lavapipe": ("mesa-lavapipe>=25",),
    "python3.10": ("python=3.10",),
    "python3.12": ("python=3.12",),
}


def list_of(name: str) -> VersionList:
    return VersionList(VERSIONS / f"ci-{name}.txt")


def create(name: str, folder: Path) -> None:
    requirements, tested = ENVIRONMENTS[name], list_of(name)
    if read_marker(folder).is_of(requirements, tested):
        return
    was_met = install_tested(
        name, tested, lambda given: create_with_conda("micromamba", folder, requirements, given)
    )
    Marker.of(requirements, tested, was_met=was_met).write(folder)


if __name__ == "__main__":
    create(sys.argv[1], Path(sys.argv[2]))
