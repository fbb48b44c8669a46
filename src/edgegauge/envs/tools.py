"""Converters that cannot share edgegauge's environment, each in one of its own made with uv."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from edgegauge.envs.folders import environments_folder
from edgegauge.errors import InputError, InstallError


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    size: str
    requirements: tuple[str, ...]
    with_dependencies: bool = True
    oldest_python: tuple[int, int] = (3, 11)

    @property
    def folder(self) -> Path:
        return environments_folder() / self.name

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def description(self) -> str:
        return f"{self.purpose}, {self.size}"

    @property
    def install_command(self) -> str:
        return f"edgegauge install {self.name}"

    def version(self) -> str | None:
        """None unless an installation ran to its end."""
        marker = self.folder / "version"
        return marker.read_text() if marker.is_file() and self.python.exists() else None


# It declares PyTorch, gigabytes that its bundled executable does not use.
PNNX = Tool("pnnx", ".onnx to ncnn", "90 MB", ("pnnx>=20261020",), with_dependencies=False)
TF2ONNX = Tool(
    "tf2onnx",
    "quantised or unusual .tflite to .onnx",
    "1.5 GB",
    (
        "tf2onnx>=1.17,<2",
        "tensorflow-cpu; platform_machine == 'x86_64'",
        "tensorflow; platform_machine != 'x86_64'",
    ),
)
ONNX2TF = Tool(
    "onnx2tf", ".onnx to .tflite", "550 MB", ("onnx2tf>=2.6.9,<3",), oldest_python=(3, 12)
)
TOOLS = {tool.name: tool for tool in (PNNX, TF2ONNX, ONNX2TF)}


def find_tool(name: str) -> Tool:
    if name not in TOOLS:
        raise InputError(
            f'"{name}" is not something that `edgegauge install` sets up. It takes '
            f"{', '.join(TOOLS)}; `edgegauge doctor` says how to get each runtime."
        )
    return TOOLS[name]


def install(name: str, *, python: str | None = None, force: bool = False) -> str:
    """Makes one converter's environment, unless it is there already, and returns its version."""
    from filelock import FileLock

    tool = find_tool(name)
    try:
        environments_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(tool.folder.with_suffix(".lock")):
            if force or not tool.version():
                _replace(tool, python)
    except OSError as error:
        raise InstallError(f"cannot write to {environments_folder()}: {error.strerror}.") from None
    return tool.version() or ""


def _replace(tool: Tool, python: str | None) -> None:
    """A failed attempt leaves the earlier installation as it was."""
    earlier = tool.folder.with_suffix(".earlier")
    shutil.rmtree(earlier, ignore_errors=True)
    if tool.folder.exists():
        tool.folder.rename(earlier)
    try:
        _create(tool, python)
    except BaseException:
        shutil.rmtree(tool.folder, ignore_errors=True)
        if earlier.exists():
            earlier.rename(tool.folder)
        raise
    shutil.rmtree(earlier, ignore_errors=True)


def _create(tool: Tool, python: str | None) -> None:
    oldest = ".".join(map(str, tool.oldest_python))
    interpreter = python or (sys.executable if sys.version_info >= tool.oldest_python else oldest)
    _uv(
        ["venv", "--no-project", "--python", interpreter, str(tool.folder)],
        f"{tool.name} needs Python {oldest} or later. Name one with --python PATH",
    )
    flags = ["--compile-bytecode"] if tool.with_dependencies else ["--no-deps"]
    _uv(
        ["pip", "install", "--python", str(tool.python), *flags, *tool.requirements],
        f"{tool.name} could not be installed. Check the network and the package index",
    )
    (found,) = tool.folder.glob(f"lib/*/site-packages/{tool.name}-*.dist-info")
    (tool.folder / "version").write_text(found.stem.partition("-")[2])


def _uv(arguments: list[str], advice: str) -> None:
    import uv

    # pyenv's shims hide every version but the selected one from uv's search.
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    search = [*map(str, sorted(pyenv.glob("versions/3.*/bin"))), os.environ.get("PATH", "")]
    finished = subprocess.run(
        [uv.find_uv_bin(), "--quiet", *arguments],
        env={**os.environ, "PATH": os.pathsep.join(search)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if finished.returncode:
        raise InstallError(f"{advice}. uv said: {finished.stderr.strip()[-800:]}")
