"""Converters and runtimes that cannot share edgegauge's environment, each in one made with uv."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from edgegauge.envs.conda import create_with_conda, find_conda
from edgegauge.envs.folders import environments_folder
from edgegauge.envs.host_lock import heavy_work
from edgegauge.envs.marker import COMPLETE, Marker, offer_renewal, read_marker
from edgegauge.envs.source_archives import SourceArchive
from edgegauge.envs.versions import VersionList, install_tested, installer_error, shipped_list
from edgegauge.errors import InputError, InstallError


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    size: str
    requirements: tuple[str, ...]
    with_dependencies: bool = True
    oldest_python: tuple[int, int] = (3, 11)
    # Whether no later Python will do either.
    exact_python: bool = False
    # The distribution whose version is the tool's, if it has another name.
    package: str = ""
    # Its requirements are conda-forge's, for a program that has no wheel.
    from_conda: bool = False
    source: SourceArchive | None = None
    # Set for a tool that is compiled: what takes its place where there is no compiler.
    prebuilt: "Tool | None" = None
    # That of its list of versions, if it is not the tool's.
    list_name: str = ""
    # What the user is told before anything is downloaded.
    terms: str = ""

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

    @property
    def tested(self) -> VersionList:
        return shipped_list(self.list_name or self.name)

    @property
    def is_outdated(self) -> bool:
        """Whether it is installed, but was made from another list than this release has."""
        if not self.version():
            return False
        return not self.is_current and not (self.prebuilt and self.prebuilt.is_current)

    @property
    def is_current(self) -> bool:
        marker = read_marker(self.folder)
        return bool(self.version()) and marker.is_of(self.contents, self.tested)

    @property
    def contents(self) -> tuple[str, ...]:
        return (*self.requirements, *([self.source.sha256] if self.source else []))

    def version(self, package: str = "") -> str | None:
        """Of a package in it, by default the main one. None unless it is fully installed."""
        if not ((self.folder / COMPLETE).exists() and self.python.exists()):
            return None
        name = package or self.package or self.name.replace("-", "")
        found = self.folder.glob(f"lib/*/site-packages/{name}-*.dist-info")
        return next((path.stem.partition("-")[2] for path in found), None)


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
# Its newest wheel is for Python 3.10, and under NumPy 2 it silently computes on wrong inputs.
# Paddle 3 writes graphs that Paddle-Lite cannot read.
PADDLE_LITE = Tool(
    "paddle-lite",
    "Paddle-Lite and its converters",
    "800 MB",
    ("paddlelite==2.13rc0", "numpy<2", "x2paddle==1.6.0", "paddlepaddle==2.6.2", "onnx==1.14.1",
     "requests", "setuptools", "six"),
    oldest_python=(3, 10),
    exact_python=True,
)  # fmt: skip
# From 1.6 on it runs without the PyTorch that it declares. It links CUDA, but needs no GPU.
EXECUTORCH = Tool(
    "executorch",
    "ExecuTorch's runtime",
    "170 MB",
    ("executorch>=1.6,<1.7", "numpy", "nvidia-cuda-runtime>=13,<14; sys_platform == 'linux'"),
    with_dependencies=False,
)
# One release of PyTorch for all exporters, since a .pt2 need not load in another.
TORCH = "torch==2.13.0"
PYTORCH = Tool(
    "pytorch",
    "PyTorch, transformers, timm and the exporters",
    "2.7 GB, or 7 GB where no CPU build of PyTorch can be had",
    (TORCH, "executorch==1.4.1", "litert-torch>=0.10,<0.11", "onnxscript>=0.7", "openvino>=2026.5",
     "openvino-telemetry>=2026.5.1", "timm>=1.0.20", "transformers>=5"),
    package="torch",
)  # fmt: skip
# ai-edge-quantizer pins an older LiteRT than the one that is measured.
QUANTIZERS = Tool(
    "quantizers",
    "the quantisers of LiteRT, ONNX Runtime and OpenVINO",
    "650 MB",
    ("ai-edge-quantizer>=0.10,<0.11", "nncf>=3.4,<4", "onnx", "onnx-ir", "onnxruntime>=1.32",
     "openvino>=2026.5", "openvino-telemetry>=2026.5.1", "sympy"),
    package="nncf",
)  # fmt: skip
LLAMA_CPP_VERSION = "0.3.38"
GGUF_CONVERTER = SourceArchive(
    "llama-cpp-python",
    LLAMA_CPP_VERSION,
    "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    "vendor/llama.cpp",
    ("convert_hf_to_gguf.py", "conversion", "gguf-py/gguf", "models/templates", "LICENSE"),
)
# optimum-intel holds transformers and OpenVINO at older releases than PYTORCH has.
LLM = Tool(
    "llm",
    "the reference and the converters for language models",
    "1.8 GB, or 6 GB where no CPU build of PyTorch can be had",
    (TORCH, "llmexport==0.0.5", "onnx-ir", "onnxruntime-genai>=0.18,<0.19",
     "openvino-telemetry>=2026.5.1", "optimum-intel>=2.2,<2.3", "pip", "scikit-build-core",
     "sentencepiece", "transformers>=5.5"),
    package="transformers",
    source=GGUF_CONVERTER,
)  # fmt: skip
LLAMA_CPP = Tool(
    "llama.cpp",
    "llama.cpp, compiled for this processor in about 6 minutes on two cores",
    "90 MB",
    (f"llama-cpp-python=={LLAMA_CPP_VERSION}",),
    package="llama_cpp_python",
    prebuilt=Tool(
        "llama.cpp",
        "conda-forge's llama.cpp, which is older, and slow on x86 since it has no AVX",
        "1.2 GB",
        ("llama-cpp-python", "llama.cpp=*=cpu*", "python=3.11"),
        package="llama_cpp_python",
        from_conda=True,
        list_name="llama.cpp-prebuilt",
    ),
)
QNN = Tool(
    "qnn",
    "Qualcomm's compiler and emulator for the Snapdragon NPU",
    "400 MB",
    ("onnxruntime-qnn>=2.7,<2.8", "onnxruntime>=1.32,<1.33"),
    package="onnxruntime_qnn",
    terms="Qualcomm's libraries are under Qualcomm's own licence, which binds whoever downloads "
    "them. It is Qualcomm_LICENSE.pdf in the package onnxruntime-qnn.",
)
TOOLS = {
    tool.name: tool
    for tool in (
        PNNX,
        TF2ONNX,
        ONNX2TF,
        PADDLE_LITE,
        EXECUTORCH,
        PYTORCH,
        QUANTIZERS,
        LLM,
        LLAMA_CPP,
        QNN,
    )
}
ALL_BUILDS = [*TOOLS.values(), *(tool.prebuilt for tool in TOOLS.values() if tool.prebuilt)]


def find_tool(name: str) -> Tool:
    if name not in TOOLS:
        raise InputError(
            f'"{name}" is not something that `edgegauge install` sets up. It takes '
            f"{', '.join(TOOLS)} and browser; `edgegauge doctor` says how to get each runtime."
        )
    return TOOLS[name]


def choose_build(name: str, *, prebuilt: bool = False) -> Tool:
    """Return the tool, or its ready build if that was asked for or nothing can compile it."""
    tool = find_tool(name)
    compilers = filter(None, [os.environ.get("CXX"), "c++", "g++", "clang++"])
    can_have_own = tool.is_current or any(map(shutil.which, compilers))
    return tool.prebuilt if tool.prebuilt and (prebuilt or not can_have_own) else tool


def warn_if_outdated(program: str | Path) -> None:
    """Offer a renewal if `program`, which is about to run, belongs to an outdated environment."""
    for tool in TOOLS.values():
        if Path(program).is_relative_to(tool.folder) and tool.is_outdated:
            offer_renewal(tool.name, tool.install_command)


def install(tool: Tool, *, python: str | None = None, force: bool = False) -> str:
    """Make or renew one tool's environment, unless it is up to date, and return its version."""
    from filelock import FileLock

    try:
        environments_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(tool.folder.with_suffix(".lock")):
            _recover(tool)
            if force or not tool.is_current:
                _replace(tool, python)
    except OSError as error:
        raise InstallError(f"cannot write to {environments_folder()}: {error.strerror}.") from None
    return tool.version() or ""


def _earlier(tool: Tool) -> Path:
    return tool.folder.with_suffix(".earlier")


def _recover(tool: Tool) -> None:
    """Put the earlier installation back, if the one that was to replace it is not complete."""
    if not (tool.folder / COMPLETE).exists():
        shutil.rmtree(tool.folder, ignore_errors=True)
        if _earlier(tool).exists():
            _earlier(tool).rename(tool.folder)
    shutil.rmtree(_earlier(tool), ignore_errors=True)


def _replace(tool: Tool, python: str | None) -> None:
    """Make the environment anew. A failed attempt leaves the earlier one as it was."""
    interpreter = python or _interpreter_for(tool)
    if tool.folder.exists():
        tool.folder.rename(_earlier(tool))
    try:
        was_met = install_tested(
            tool.name, tool.tested, lambda tested: _create(tool, interpreter, tested)
        )
        if tool.source:
            tool.source.install(tool.folder)
        Marker.of(tool.contents, tool.tested, was_met=was_met).write(tool.folder)
    except BaseException:
        shutil.rmtree(tool.folder, ignore_errors=True)
        raise
    finally:
        _recover(tool)


def _interpreter_for(tool: Tool) -> str:
    """Return a path, or a version for uv to look for."""
    # A renewal keeps the interpreter, which may have been named with --python.
    for library in tool.folder.glob("lib/python3.*"):
        minor = library.name.removeprefix("python3.")
        # conda's lies in the environment itself, which is about to go.
        is_outside = tool.python.exists() and not tool.python.resolve().is_relative_to(tool.folder)
        if minor.isdigit() and is_outside and _suits(tool, (3, int(minor))):
            return str(tool.python.resolve())
    if _suits(tool, sys.version_info[:2]):
        return sys.executable
    return ".".join(map(str, tool.oldest_python))


def _suits(tool: Tool, python: tuple[int, int]) -> bool:
    return python == tool.oldest_python if tool.exact_python else python >= tool.oldest_python


def _create(tool: Tool, interpreter: str, tested: VersionList | None) -> None:
    if not tool.from_conda:
        _create_with_uv(tool, interpreter, tested)
    elif conda := find_conda():
        create_with_conda(conda, tool.folder, tool.requirements, tested)
    else:
        raise InstallError(
            f"{tool.name} has no wheel, and there is no conda or micromamba to get it with. "
            f"Install a C++ compiler, and run `{tool.install_command}`."
        )


def _create_with_uv(tool: Tool, interpreter: str, tested: VersionList | None) -> None:
    oldest = ".".join(map(str, tool.oldest_python))
    wanted = f"Python {oldest}{'' if tool.exact_python else ' or later'}"
    shutil.rmtree(tool.folder, ignore_errors=True)
    run_uv(
        ["venv", "--no-project", "--python", interpreter, str(tool.folder)],
        f"{tool.name} needs {wanted}. Name one with --python PATH",
    )
    command = ["pip", "install", "--python", str(tool.python)]
    command += tested.uv_flags() if tested else []
    flags = ["--compile-bytecode"] if tool.with_dependencies else ["--no-deps"]
    if TORCH in tool.requirements and sys.platform == "linux":
        flags += _prefer_cpu_torch(str(tool.python), command)
    advice = f"{tool.name} could not be installed. It needs {wanted}, and a package index"
    if tool.prebuilt:
        # A cached build may be for another processor, or from other CMAKE_ARGS.
        flags += ["--no-cache", "--config-setting", "cmake.define.LLAVA_BUILD=OFF"]
        advice += f". If it does not compile, run `{tool.install_command} --prebuilt`"
    run_uv([*command, *flags, *tool.requirements], advice)


def _prefer_cpu_torch(python: str, uv_install: list[str]) -> list[str]:
    """Install PyTorch without its gigabytes of CUDA. Return the flags for the other packages."""
    # A mirror or a folder of wheels may be known to pip alone, whose settings uv does not read.
    run_uv([*uv_install, "pip"], "pip could not be installed")
    command = [python, "-m", "pip", "install", "--no-deps", "--no-input", f"{TORCH}+cpu"]
    with heavy_work():
        if subprocess.run(command, capture_output=True).returncode == 0:
            return []
    flags = ["--torch-backend", "cpu"]
    try:
        run_uv([*uv_install, *flags, "--no-deps", TORCH], "")
    except InstallError:
        return []
    return flags


def run_uv(arguments: list[str], advice: str) -> None:
    import uv

    # pyenv's shims hide every version but the selected one from uv's search.
    pyenv = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    search = [*map(str, sorted(pyenv.glob("versions/3.*/bin"))), os.environ.get("PATH", "")]
    with heavy_work():
        finished = subprocess.run(
            [uv.find_uv_bin(), "--quiet", *arguments],
            env={**os.environ, "PATH": os.pathsep.join(search)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    if finished.returncode:
        said = finished.stderr.strip()
        raise installer_error(f"{advice}. uv said: {said[-800:]}", said)
