"""Which steps lead from a model to a format that a runtime reads."""

from collections.abc import Iterator, Sequence
from importlib.metadata import EntryPoint

from edgegauge.convert.step import Converter
from edgegauge.formats.facts import Facts
from edgegauge.formats.registry import FORMATS, format_named
from edgegauge.plugins import Registry, load_as

Route = tuple[Converter, ...]

COMPILED = ("edgetpu", "ethos-u")
# Of two routes of one length, that with the earlier converters is tried first.
BUILT_IN = {
    "tflite-to-onnx": "edgegauge.convert.tflite_to_onnx:TFLITE_TO_ONNX",
    "mnnconvert": "edgegauge.convert.mnn:MNNCONVERT",
    "pnnx": "edgegauge.convert.pnnx:PNNX",
    "tf2onnx": "edgegauge.convert.tf2onnx:TF2ONNX",
    "onnx2tf": "edgegauge.convert.onnx2tf:ONNX2TF",
    "x2paddle": "edgegauge.convert.paddle:X2PADDLE",
    "opt-x86": "edgegauge.convert.paddle:OPT_X86",
    "opt-arm": "edgegauge.convert.paddle:OPT_ARM",
    "opt-opencl": "edgegauge.convert.paddle:OPT_OPENCL",
    "torch.onnx": "edgegauge.convert.pytorch:TORCH_ONNX",
    "litert-torch": "edgegauge.convert.pytorch:LITERT_TORCH",
    "openvino.convert_model": "edgegauge.convert.pytorch:OPENVINO",
    "pnnx-traced": "edgegauge.convert.pytorch:TRACED_PNNX",
    "executorch-xnnpack": "edgegauge.convert.pytorch:EXECUTORCH",
    "executorch-portable": "edgegauge.convert.pytorch:PORTABLE",
    "torch.export": "edgegauge.convert.pytorch:FROM_TORCHSCRIPT",
}
MAX_STEPS = 3


def _load(entry: EntryPoint) -> tuple[str, Converter]:
    declared = load_as(Converter, entry)
    for name in (*declared.accepts, declared.produces):
        if name.partition(":")[0] not in FORMATS.all:
            raise ValueError(f'there is no format "{name}"')
    return declared.name, declared


CONVERTERS = Registry("converter", BUILT_IN, _load)


def find_routes(source: str, target: str) -> Iterator[Route]:
    """The shortest first. A later one is tried when an earlier one fails, or fails the check."""
    usable = [c for c in CONVERTERS.all.values() if target.partition(":")[0] not in c.not_for]
    partial: list[tuple[Route, list[str]]] = [((), [source])]
    for _ in range(MAX_STEPS):
        partial = [
            ((*route, step), [*passed, step.produces])
            for route, passed in partial
            for step in usable
            if passed[-1] in step.accepts and step.produces not in passed
        ]
        yield from (route for route, passed in partial if passed[-1] == target)


class ConversionRoutes:
    """The routes from one model to one runtime, sorted into usable ones and reasons why not."""

    def __init__(self, facts: Facts, formats: Sequence[str], shapes: int = 1) -> None:
        """`shapes` is how many different shapes of the inputs the file must take."""
        self.usable: list[Route] = []
        self._refusals: list[str] = []
        self._missing: list[Route] = []
        self._fixing: list[Converter] = []
        self._facts, self._formats, self._shapes = facts, formats, shapes
        if facts.is_among(formats):
            self.usable.append(())
            return
        if compiled := [op.name for op in facts.special_operators if op.kind in COMPILED]:
            self._refusals.append(
                f"{compiled[0]} is a graph compiled for an accelerator, which nothing converts. "
                "Pass the file from before that compiler"
            )
            return
        for route in (r for name in formats for r in find_routes(facts.format, name)):
            if refusals := [reason for step in route if (reason := step.refusal(facts))]:
                self._refusals.append(refusals[-1])
            elif shapes > 1 and (fixing := [step for step in route if step.bakes_shapes]):
                self._fixing += fixing
            elif missing := tuple(step for step in route if step.version() is None):
                self._missing.append(missing)
            else:
                self.usable.append(route)

    @property
    def install_command(self) -> str | None:
        """What to type for one more route."""
        commands = dict.fromkeys(step.install for route in self._missing[:1] for step in route)
        return " && ".join(commands) or None

    def why_none(self) -> str:
        facts = self._facts
        if self.install_command:
            names = " and ".join(step.name for step in self._missing[0])
            return f"needs {names} to convert this model: run `{self.install_command}`"
        if self._fixing:
            return (
                f"{self._fixing[0].name} converts for one shape, and the calls have "
                f"{self._shapes:,}. It would take a conversion and a loaded copy for each, and for "
                "every new one that the application meets; or inputs padded to one shape"
            )
        if self._refusals:
            return self._refusals[-1]
        targets = [f.partition(":")[2] for f in self._formats if f.startswith(f"{facts.format}:")]
        if targets:
            return (
                f"the file was made for {facts.made_for}, and holds no kernels for {targets[0]}: "
                f"it would return garbage or run elsewhere. Convert it again for {targets[0]}"
            )
        suffix = format_named(facts.format).suffix
        if any(facts.format in step.accepts for step in CONVERTERS.all.values()):
            return f"cannot read {suffix} files. Convert the model with its own tools"
        return (
            f"cannot read {suffix} files, and nothing converts from them; "
            "pass the .onnx or .tflite source instead"
        )
