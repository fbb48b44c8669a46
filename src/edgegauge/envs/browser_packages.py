"""The runtimes for a browser: pinned npm packages, fetched and unpacked without Node."""

import base64
import hashlib
import os
import shutil
import tarfile
import tempfile
import zlib
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgegauge.envs.cache import key_of
from edgegauge.envs.downloads import download
from edgegauge.envs.folders import environments_folder
from edgegauge.errors import InputError, InstallError

NAME = "browser"
INSTALL = f"edgegauge install {NAME}"
REGISTRY = "https://registry.npmjs.org"
CONTENTS = "contents.json"
# A browser resolves no bare name in a Worker.
BARE_IMPORT = b'"@litertjs/wasm-utils"', b'"../../wasm-utils/dist/index.js"'


class Package(NamedTuple):
    name: str
    version: str
    sha512: str
    # Patterns for the files that are kept.
    files: tuple[str, ...]


PACKAGES = (
    Package(
        "onnxruntime-web",
        "1.31.1",
        "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw==",
        (
            "dist/ort.wasm.min.mjs",
            "dist/ort.webgpu.min.mjs",
            "dist/*-threaded.[mw]*",
            "dist/*.asyncify.*",
        ),
    ),
    Package(
        "@litertjs/core",
        "2.5.3",
        "PlGmbMOq9WitX7FO0jhbdJw9GthatsyuCQXjTt/wJZo0FLaw48q4tz8IwqgqCIkviYGr9OFDL1kCnN4nzWoyJQ==",
        ("dist/index.js", "wasm/*"),
    ),
    Package(
        "@litertjs/wasm-utils",
        "2.5.3",
        "4fJiw6tBQnIs+0jH/OQ16nYOiSl8/+zZnn5h2ul8aTKHi05sVqZW580Tmk78pC2kT39A9OYBVdFawteZ/sI1kQ==",
        ("dist/index.js",),
    ),
)
VERSIONS = {package.name: package.version for package in PACKAGES}


def packages_folder() -> Path:
    return environments_folder() / NAME / key_of(PACKAGES)


def is_installed() -> bool:
    return (packages_folder() / CONTENTS).exists()


def installed_files() -> dict[str, int]:
    """Return each file's place in the folder, and its size with gzip. Raises InputError."""
    try:
        return msgspec.json.decode((packages_folder() / CONTENTS).read_bytes(), type=dict[str, int])
    except (OSError, msgspec.DecodeError):
        raise InputError(
            f"the runtimes for a browser are not installed. Run `{INSTALL}`."
        ) from None


def install_packages(source: Path | None = None, *, force: bool = False) -> str:
    """`source` is a folder with the archives, as `npm pack` saves them. Returns the versions."""
    folder = packages_folder()
    if force or not is_installed():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                draft, sizes = Path(scratch, "draft"), dict[str, int]()
                for package in PACKAGES:
                    sizes |= _unpack(package, _archive(package, source, Path(scratch)), draft)
                (draft / CONTENTS).write_bytes(msgspec.json.encode(sizes))
                # A failed attempt has left the earlier installation as it was.
                for earlier in (each for each in folder.parent.iterdir() if each != draft.parent):
                    shutil.rmtree(earlier, ignore_errors=True)
                draft.rename(folder)
        except OSError as error:
            raise InstallError(f"{error.filename or folder}: {error.strerror}.") from None
    return f"({', '.join(f'{each.name} {each.version}' for each in PACKAGES[:2])})"


def _archive(package: Package, source: Path | None, scratch: Path) -> Path:
    if source:
        path = source / f"{package.name.lstrip('@').replace('/', '-')}-{package.version}.tgz"
        if not path.is_file():
            raise InputError(
                f"{path} is missing. `npm pack {package.name}@{package.version}` saves it."
            )
    else:
        names = ("npm_config_registry", "NPM_CONFIG_REGISTRY")
        registry = next(filter(None, map(os.environ.get, names)), REGISTRY).rstrip("/")
        path = scratch / f"{package.name.rpartition('/')[2]}-{package.version}.tgz"
        download(f"{registry}/{package.name}/-/{path.name}", scratch, has_checksum_file=False)
    with path.open("rb") as file:
        digest = base64.b64encode(hashlib.file_digest(file, "sha512").digest()).decode()
    if digest != package.sha512:
        raise InstallError(
            f"{path.name} is not the published {package.name} {package.version}: its SHA-512 "
            "differs. Nothing was installed. Try again, and check any proxy in between."
        )
    return path


def _unpack(package: Package, archive: Path, into: Path) -> dict[str, int]:
    sizes = {}
    with tarfile.open(archive) as members:
        for member in members:
            name = member.name.removeprefix("package/")
            if any(fnmatch(name, each) for each in package.files) and (
                file := members.extractfile(member)
            ):
                content, path = file.read(), into / package.name / name
                content = content.replace(*BARE_IMPORT) if name.endswith(".js") else content
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                sizes[f"{package.name}/{name}"] = len(zlib.compress(content, wbits=31))
    return sizes
