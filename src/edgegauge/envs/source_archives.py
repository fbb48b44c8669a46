"""Scripts that their makers publish only inside a package's source archive."""

import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from edgegauge.envs.host_lock import heavy_work
from edgegauge.errors import InstallError


@dataclass(frozen=True)
class SourceArchive:
    package: str
    version: str
    sha256: str
    # A folder in it, and the files and folders in that which are kept.
    root: str
    kept: tuple[str, ...]

    def folder_in(self, environment: Path) -> Path:
        return environment / "share" / self.package

    def install(self, environment: Path) -> None:
        """pip fetches it, so that the user's index is used. Nothing is compiled."""
        with tempfile.TemporaryDirectory(dir=environment) as scratch, heavy_work():
            wanted = Path(scratch, "wanted.txt")
            wanted.write_text(f"{self.package}=={self.version} --hash=sha256:{self.sha256}\n")
            command = [str(environment / "bin" / "python"), "-m", "pip", "download", "--no-input"]
            command += ["--no-deps", "--no-binary", self.package, "--no-build-isolation"]
            command += ["--dest", scratch, "--require-hashes", "--requirement", str(wanted)]
            finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if finished.returncode:
                raise InstallError(
                    f"the source of {self.package} {self.version} could not be fetched. It needs a "
                    f"package index. pip said: {finished.stderr.strip()[-800:]}"
                )
            self._unpack(next(Path(scratch).glob("*.tar.gz")), self.folder_in(environment))

    def _unpack(self, archive: Path, folder: Path) -> None:
        with tarfile.open(archive, "r|gz") as members:
            for member in members:
                inner = PurePosixPath(*PurePosixPath(member.name).parts[1:])
                is_kept = any(inner.is_relative_to(f"{self.root}/{name}") for name in self.kept)
                if is_kept and (content := members.extractfile(member)):
                    path = folder / inner.relative_to(self.root)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content.read())
