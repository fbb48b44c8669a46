"""Which delegate ran a model, from the lines that TFLite and LiteRT log about each."""

import re
from dataclasses import dataclass

from edgegauge.programs.program import Result, find

# What a delegate's name has in it, in any of the places where one is printed.
NAMES = {
    "xnnpack": "xnnpack",
    "ynnpack": "ynnpack",
    "nnapi": "nnapi",
    "coreml": "core ?ml",
    "hexagon": "hexagon",
    "gpu": "gpu|litert_cl|ml_?drift|opencl|metal",
    "npu": "npu|dispatch",
    "external": "external",
    "stable": "stable",
}
ON_CPU = ("xnnpack", "ynnpack")
# It runs TensorFlow's operators on the CPU, beside whatever runs the rest.
IGNORED = re.compile("(?i)flex|select TF")
# These load a library, which then logs under a name of its own.
LOADERS = ("external", "stable")
ASKED = re.compile(
    rf"(?i)(?:Use (?:legacy )?|-use_)({'|'.join(NAMES)})(?: ?: \[|=)(?:1|true)\b"
    r"|(external)[ _]delegate[ _]path(?: ?: \[[^\]]|=\S)"
    r"|-(stable)_delegate_settings_file=\S"
)
CREATED = re.compile(
    r"^(?:\w+: )?(\w+) delegate created|Created TensorFlow Lite delegate for (\w+)"
)
APPLIED = re.compile(r"[Aa]pplied (\w+) delegate|Created TensorFlow Lite (\w+) delegate for CPU")
REFUSED = re.compile(
    r"Though (\w+) delegate is .*will not be executed"
    r"|(\w+) (?:acceleration|delegate.*) is unsupported on this platform"
    r"|No operations will run on the (GPU)"
)
SHARES = (
    r"Replacing (?P<taken>\d{1,9})(?: out of (?P<total>\d{1,9}))? node\(s\) "
    r"with delegate \((?P<name>[^)]+)\)",
    r"(?P<name>\w+) delegate: (?P<taken>\d{1,9}) nodes delegated out of (?P<total>\d{1,9})",
    r"(?P<taken>\b\d{1,9}) operations will run on the (?P<name>GPU)[^,]*, "
    r"and the remaining (?P<left>\d{1,9})",
)
GPU_API = r"Initialized (OpenCL|OpenGL)-based API"
DEFAULT_FAILED = "Ignoring failed application of the default TensorFlow Lite delegate"


@dataclass
class _Delegate:
    applied: bool = False
    partly: bool = False
    # The line that says that it took nothing.
    refusal: str | None = None
    taken: int | None = None
    total: int | None = None

    @property
    def ran(self) -> bool:
        return bool(self.taken) or (self.applied and not self.refusal)


def read_delegates(result: Result, text: str) -> str | None:
    """Fills in the backend asked for and the one that ran, or returns why the first did not run."""
    asked = [_named(match) for match in ASKED.finditer(text)]
    delegates = _gather(text, asked)
    wanted = [name for name in (*asked, *delegates) if name not in ON_CPU] or asked
    result.backend_asked = wanted[0] if wanted else None
    ran = [name for name, delegate in delegates.items() if delegate.ran]
    ran = [name for name in ran if name not in ON_CPU] or ran
    if wanted and wanted[0] not in ran:
        if refusal := delegates.get(wanted[0], _Delegate()).refusal:
            said = re.sub(r"^\w+: ", "", refusal).rstrip(".")
            return f"{said}, so the model ran on {ran[0] if ran else 'the CPU'}"
        if wanted[0] not in ON_CPU:
            result.backend = wanted[0]
            result.unproven = f"{wanted[0]} was asked for, and nothing shows that it ran"
            return None
    if not ran:
        is_off = re.search(
            r"verbosely: \[0\](?s:.*)Use xnnpack: \[0\]|-use_xnnpack=(0|false)", text
        )
        result.backend = "builtin" if is_off or delegates else None
        return None
    first = delegates[ran[0]]
    result.backend = "+".join(ran)
    if first.total:
        result.delegated, result.total = first.taken, first.total
    elif first.partly:
        result.notes.append("the delegate runs only a part of the graph")
    if ran[0] == "gpu":
        result.device = find(GPU_API, text)
    elif ran[0] == "nnapi":
        result.device = find(r"NNAPI accelerator name: \[(.+)\]", text)
    return None


def _gather(text: str, asked: list[str]) -> dict[str, _Delegate]:
    lines = [line for line in text.splitlines() if not IGNORED.search(line)]
    created = [_named(match) for line in lines if (match := CREATED.search(line))]
    loader = next((name for name in (*asked, *created) if name in LOADERS), None)
    delegates: dict[str, _Delegate] = {}

    def about(name: str) -> _Delegate:
        is_loaded = loader and name not in (*asked, *ON_CPU)
        return delegates.setdefault(loader if loader and is_loaded else name, _Delegate())

    for name in created:
        if name not in ON_CPU:
            about(name)
    for line in lines:
        if match := REFUSED.search(line):
            about(_named(match)).refusal = line
        elif match := APPLIED.search(line):
            delegate = about(_named(match))
            delegate.applied, delegate.partly = True, "partially" in line
        elif DEFAULT_FAILED in line:
            delegates["xnnpack"] = _Delegate(refusal=line)
        elif match := next(filter(None, (re.search(share, line) for share in SHARES)), None):
            _count(about(_backend(match["name"])), match)
    return delegates


def _count(delegate: _Delegate, share: re.Match[str]) -> None:
    """Of the main graph, which is logged first."""
    said, taken = share.groupdict(), int(share["taken"])
    if not taken:
        delegate.refusal = share.string
    elif not delegate.total:
        total = taken + int(said["left"]) if "left" in said else int(said["total"] or 0)
        delegate.taken, delegate.total = taken, total or None


def _named(match: re.Match[str]) -> str:
    return _backend(next(filter(None, match.groups())))


def _backend(printed: str) -> str:
    known = (name for name, pattern in NAMES.items() if re.search(f"(?i){pattern}", printed))
    return next(known, re.sub(r"(?i)^tflite|\W?delegate.*|\W", "", printed).lower() or "unnamed")
