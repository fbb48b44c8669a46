"""The makers' shared libraries for the native worker: picking them out, and keeping them."""

import importlib.metadata
import importlib.util
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from edgegauge import limits
from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.envs.elf import SharedObject, read_shared_object
from edgegauge.envs.folders import environments_folder
from edgegauge.envs.hashing import sha256_of
from edgegauge.envs.marker import COMPLETE, read_marker
from edgegauge.envs.platforms import Platform, host_platform
from edgegauge.errors import InputError
from edgegauge.worker.adapter import Runtime

CONTENTS = "libraries.json"
ARCHIVES = (".aar", ".zip", ".whl", ".apk")
LIBRARY_NAMES = "lib*.so*"
# Qualcomm's Hexagon, as an ELF header names it.
DSP = "qdsp6"


class Library(msgspec.Struct, frozen=True):
    """One C API of a runtime. The names are those of files in `folder`."""

    adapter: str
    name: str
    companions: tuple[str, ...] = ()
    gpu: str | None = None
    # Of the package that it came in, where that is known.
    version: str | None = None
    folder: str = ""

    def path_of(self, name: str) -> Path:
        return Path(self.folder, name)

    def hashes(self) -> dict[str, str]:
        names = filter(None, (self.name, self.gpu, *self.companions))
        return {name: sha256_of(self.path_of(name)) for name in names}


def installed_folder(runtime: Runtime, platform: Platform) -> Path:
    return environments_folder() / "native" / str(platform) / runtime.name


def pinned_releases(runtime: Runtime, platform: Platform) -> list[str]:
    """Return the archives or the wheel that `install` takes a platform's libraries from."""
    assert runtime.native
    if platform.system == "android":
        return list(runtime.native.android_archives)
    return [runtime.native.wheel] if runtime.native.wheel else []


def has_outdated_libraries(runtime: Runtime, platform: Platform) -> bool:
    """Whether `install` fetched them from other releases. The user's own are never outdated."""
    folder = installed_folder(runtime, platform)
    if not (folder / CONTENTS).exists():
        return False
    was_fetched = (folder / COMPLETE).exists() or any(each.version for each in _read(folder))
    return was_fetched and not read_marker(folder).is_of(pinned_releases(runtime, platform))


def find_libraries(runtime: Runtime, platform: Platform, source: str | None) -> list[Library]:
    """From a source that the user names, or else those installed, or else this Python's own."""
    if source:
        return _read(_gathered(runtime, platform, Path(source)))
    if (installed_folder(runtime, platform) / CONTENTS).exists():
        return _read(installed_folder(runtime, platform))
    if not (runtime.native and runtime.native.wheel and platform == host_platform()):
        return []
    try:
        spec = importlib.util.find_spec(runtime.module)
        version = importlib.metadata.version(runtime.package)
        assert spec and spec.origin
        return _read(_gathered(runtime, platform, Path(spec.origin).parent, version))
    except (importlib.metadata.PackageNotFoundError, InputError):
        return []


def gather(
    runtime: Runtime, platform: Platform, source: Path, into: Path, version: str | None = None
) -> None:
    """Copies what the runtime needs out of a library, an archive, or a folder of either."""
    assert runtime.native
    apis = runtime.native.apis
    symbols = [name for api in apis for name in (api.symbol, api.gpu_symbol) if name]
    with tempfile.TemporaryDirectory() as scratch:
        # The plainest name is the runtime itself, and not a binding that repeats its symbols.
        paths = sorted(_unpacked(source, Path(scratch)), key=lambda p: (len(p.name), str(p)))
        objects = [found for path in paths if (found := read_shared_object(path, symbols))]
        fitting = [each for each in objects if each.platform == platform]
        # A DSP's libraries are for no platform of ours.
        usable = (e for e in objects if e in fitting or e.platform.machine == DSP)
        patterns = runtime.native.opened_later
        later = [*{e.path.name: e for e in usable if any(map(e.path.match, patterns))}.values()]
        libraries = []
        for api in apis:
            if main := next((each for each in fitting if api.symbol in each.exports), None):
                gpu = next((each for each in fitting if api.gpu_symbol in each.exports), None)
                roots = [main, *([gpu] if gpu else [])]
                companions = later + _needed_by([*roots, *later], fitting)
                for each in filter(None, (main, gpu, *companions)):
                    shutil.copyfile(each.path, into / each.path.name)
                names = tuple(each.path.name for each in companions)
                libraries.append(
                    Library(api.adapter, main.path.name, names, gpu and gpu.path.name, version)
                )
    if not libraries:
        others = sorted({str(each.platform) for each in objects if each.exports} - {str(platform)})
        held = (
            f"{runtime.title} only for {', '.join(others)}"
            if others
            else f"no {runtime.title} library"
        )
        raise InputError(
            f"{source} holds {held}. Name {runtime.native.wanted}, built for {platform}."
        )
    (into / CONTENTS).write_bytes(msgspec.json.encode(libraries))


def _gathered(
    runtime: Runtime, platform: Platform, source: Path, version: str | None = None
) -> Path:
    files = [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in library_files(source)
    ]
    key = key_of(runtime.name, platform, files, code_version("envs/libraries.py"))
    return cached("libraries", key, lambda into: gather(runtime, platform, source, into, version))


def _read(folder: Path) -> list[Library]:
    libraries = msgspec.json.decode((folder / CONTENTS).read_bytes(), type=list[Library])
    return [msgspec.structs.replace(library, folder=str(folder)) for library in libraries]


def library_files(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Name a library, an archive or a folder.")
    if not source.is_dir():
        return [source]
    wanted = (p for p in source.rglob("*") if p.match(LIBRARY_NAMES) or p.suffix in ARCHIVES)
    return sorted(path for path in wanted if path.is_file())


def _unpacked(source: Path, scratch: Path) -> Iterator[Path]:
    for number, path in enumerate(library_files(source)):
        if path.suffix not in ARCHIVES:
            yield path
            continue
        try:
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if Path(m.filename).match(LIBRARY_NAMES)]
                if sum(member.file_size for member in members) > limits.LIBRARY_BYTES:
                    most = limits.describe_bytes(limits.LIBRARY_BYTES)
                    raise InputError(f"{path} holds over {most} of libraries. Name one of them.")
                files = [member for member in members if not member.is_dir()]
                yield from (Path(archive.extract(file, scratch / str(number))) for file in files)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is damaged: {error}. Download it again.") from None


def _needed_by(roots: Sequence[SharedObject], among: Sequence[SharedObject]) -> list[SharedObject]:
    by_name = {each.path.name: each for each in among}
    found = list(roots)
    for each in found:
        found += (by_name[n] for n in each.needs if n in by_name and by_name[n] not in found)
    return found[len(roots) :]
