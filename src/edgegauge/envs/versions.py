"""Lists of the exact versions that were tested, and installing from them.

Only the standard library is imported, since `make` uses this before anything is installed.
"""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edgegauge.errors import InstallError, VersionsWarning

LISTS = Path(__file__).with_name("lists")
# How uv, micromamba and conda say that no set of packages fits, or that one did not compile.
NO_SOLUTION = re.compile(
    "No solution found|Failed to build|Could not solve|PackagesNotFoundError|UnsatisfiableError"
)
# An index that cannot be read also ends in "no solution", but says nothing about the list.
NO_INDEX = re.compile(
    "Failed to fetch|Failed to download|error sending request|could not be queried"
    "|network was disabled|Download error|Unable to retrieve repodata|Failed to load subdir"
    "|CondaHTTPError|returned a 40[13]",
    re.IGNORECASE,
)


class UnmetError(InstallError):
    """The index answered, and what was asked for does not exist for this platform."""


@dataclass(frozen=True)
class VersionList:
    """A file with one `name==version` on each line."""

    path: Path

    def read(self) -> dict[str, str]:
        lines = (line.partition("#")[0].strip() for line in self.path.read_text().splitlines())
        pins = (line.partition("==") for line in lines if line)
        return {name: version for name, _, version in pins}

    def uv_flags(self) -> list[str]:
        """Hold what uv installs, and what it builds packages with, to this list."""
        # As a URL, since uv splits these values at spaces.
        address = self.path.absolute().as_uri()
        return ["--constraints", address, "--build-constraints", address]


def shipped_list(name: str) -> VersionList:
    return VersionList(LISTS / f"{name}.txt")


def package_name(requirement: str) -> str:
    """Return the name in a requirement, spelled as in the lists of Python packages."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def installer_error(message: str, output: str) -> InstallError:
    """Return an UnmetError if an installer's output blames the versions and not the network."""
    words = " ".join(output.split())
    # Offline, uv takes its cache for the index, and the cache may be older than the list.
    is_offline = os.environ.get("UV_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    is_unmet = NO_SOLUTION.search(words) and not NO_INDEX.search(words) and not is_offline
    return UnmetError(message) if is_unmet else InstallError(message)


def install_tested(
    what: str, tested: VersionList, attempt: Callable[[VersionList | None], object]
) -> bool:
    """Install from the list, or from the ranges if it cannot be met. Return whether it was met.

    `attempt` gets the list, or None for the ranges.
    """
    try:
        attempt(tested)
    except UnmetError as error:
        cause = " ".join(str(error).rpartition(" said: ")[2].split())
        attempt(None)
        warnings.warn(
            f"{what}: the tested versions cannot be installed on this platform, so others within "
            f"the allowed ranges were installed. They are untested. The cause: {cause}",
            VersionsWarning,
            stacklevel=1,
        )
        return False
    return True
