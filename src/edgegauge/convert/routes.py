"""Which steps lead from a model to a format that a runtime reads."""

from collections.abc import Sequence

from edgegauge.convert.mnn import MNNCONVERT
from edgegauge.convert.onnx2tf import ONNX2TF
from edgegauge.convert.paddle import PLACES, X2PADDLE, optimize_for
from edgegauge.convert.pnnx import PNNX
from edgegauge.convert.step import Step
from edgegauge.convert.tf2onnx import TF2ONNX
from edgegauge.convert.tflite2onnx import TFLITE2ONNX
from edgegauge.formats.detect import SUFFIXES
from edgegauge.formats.facts import Facts

Route = tuple[Step, ...]

COMPILED = ("edgetpu", "ethos-u")
CONVERTERS = (TFLITE2ONNX, MNNCONVERT, PNNX, TF2ONNX, ONNX2TF, X2PADDLE)
# The cheapest first. A later one is tried when an earlier one fails, or fails the output check.
ROUTES: dict[tuple[str, str], tuple[Route, ...]] = {
    ("tflite", "onnx"): ((TFLITE2ONNX,), (TF2ONNX,)),
    ("tflite", "mnn"): ((MNNCONVERT,), (TFLITE2ONNX, MNNCONVERT)),
    ("tflite", "ncnn"): ((TFLITE2ONNX, PNNX), (TF2ONNX, PNNX)),
    ("onnx", "tflite"): ((ONNX2TF,),),
    ("onnx", "mnn"): ((MNNCONVERT,),),
    ("onnx", "ncnn"): ((PNNX,),),
}
TO_PADDLE: dict[str, Route] = {
    "pdmodel": (),
    "onnx": (X2PADDLE,),
    "tflite": (TFLITE2ONNX, X2PADDLE),
}
ROUTES |= {
    (source, f"nb:{target}"): ((*steps, optimize_for(target)),)
    for source, steps in TO_PADDLE.items()
    for target in PLACES
}


class ConversionRoutes:
    """The routes from one model to one runtime, sorted into usable ones and reasons why not."""

    def __init__(self, facts: Facts, formats: Sequence[str]) -> None:
        self.usable: list[Route] = []
        self._refusals: list[str] = []
        self._missing: list[Route] = []
        self._facts, self._formats = facts, formats
        if facts.is_among(formats):
            self.usable.append(())
            return
        if compiled := [op.name for op in facts.special_operators if op.kind in COMPILED]:
            self._refusals.append(
                f"{compiled[0]} is a graph compiled for an accelerator, which nothing converts. "
                "Pass the file from before that compiler"
            )
            return
        for route in (r for name in formats for r in ROUTES.get((facts.format, name), ())):
            if refusals := [reason for step in route if (reason := step.refusal(facts))]:
                self._refusals.append(refusals[-1])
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
        if self._refusals:
            return self._refusals[-1]
        targets = [f.partition(":")[2] for f in self._formats if f.startswith(f"{facts.format}:")]
        if targets:
            return (
                f"the file was made for {facts.made_for}, and holds no kernels for {targets[0]}: "
                f"it would return garbage or run elsewhere. Convert it again for {targets[0]}"
            )
        if facts.format in ("tflite", "onnx"):
            return (
                f"cannot read {SUFFIXES[facts.format]} files. Convert the model with its own tools"
            )
        return (
            f"cannot read {SUFFIXES[facts.format]} files, and nothing converts from them; "
            "pass the .onnx or .tflite source instead"
        )
