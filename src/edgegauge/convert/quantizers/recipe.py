"""What a recipe declares, and how it becomes a conversion step.

A recipe's code is what runs and what `--export` saves, so the two cannot differ.
"""

import hashlib
import pprint
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.convert.step import QUIET, Converter, Task, package_version
from edgegauge.data.tensor_files import write_archive
from edgegauge.envs.tools import QUANTIZERS
from edgegauge.formats.facts import Facts
from edgegauge.formats.graph import plain_name
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here
from edgegauge.worker.tensors import Sample

SCRIPT, CALIBRATION = "rebuild.py", "calibration.npz"
READ_SAMPLES = f"""\
import numpy as np

stacks = dict(np.load("{CALIBRATION}"))
samples = [dict(zip(stacks, map(np.asarray, values))) for values in zip(*stacks.values())]
"""
# For samples of different shapes, which cannot be stacked.
READ_EACH_SAMPLE = f"""\
import numpy as np

samples = []
for key, values in np.load("{CALIBRATION}").items():
    number, name = key.split(":", 1)
    if int(number) == len(samples):
        samples.append({{}})
    samples[-1][name] = values
"""
MIN_TRANSFORMER_PRODUCTS = 6


@dataclass(frozen=True)
class Quantizer:
    runtime: str
    # The distribution that holds it.
    package: str
    accepts: tuple[str, ...]
    produces: str
    # Matches the kernels that compute in integers, as the runtime's profiler names them.
    integer_kernels: str = ""
    # Otherwise it comes with the runtime.
    has_environment: bool = True

    def version(self) -> str | None:
        if self.has_environment:
            return QUANTIZERS.version(self.package.replace("-", "_"))
        return package_version(self.package)


@dataclass(frozen=True)
class Recipe:
    quantizer: Quantizer
    name: str
    # It reads SOURCE and writes TARGET. With `calibrates` it has `samples`, each by input name.
    code: str
    calibrates: bool = False
    # Whether it is meant to compute in integers, and not only to store them.
    is_integer: bool = False
    suits: Callable[[Facts], bool] = lambda facts: True
    # Set for a recipe that is one backend's own. That backend then gets no other.
    backend: str | None = None

    @property
    def can_keep_float(self) -> bool:
        """Whether the code leaves the operators named in KEEP_FLOAT alone."""
        return "KEEP_FLOAT" in self.code

    @property
    def can_avoid_overflow(self) -> bool:
        """Whether the code gives the weights 7 bits where SEVEN_BITS is true."""
        return "SEVEN_BITS" in self.code


class Build(NamedTuple):
    """A recipe with what it is given. The samples are in the float file's own terms."""

    recipe: Recipe
    samples: Sequence[Sample] = ()
    keep_float: Sequence[str] = ()
    seven_bits: bool = False
    # Whether each range must hold the most extreme sample, since that is the one that matters.
    full_range: bool = False

    def script(self, source: str, target: str) -> str:
        quantizer = self.recipe.quantizer
        lines = [
            f"# {self.recipe.name}, with {quantizer.package} {quantizer.version()}.",
            "import os\n\n# Or the tools report their use.",
            f"os.environ.update({pprint.pformat(QUIET, 4)})",
            f"SOURCE, TARGET = {source!r}, {target!r}",
        ]
        if self.recipe.can_keep_float:
            lines.append(f"KEEP_FLOAT = {pprint.pformat([*self.keep_float], 4, width=400)}")
        if self.recipe.can_avoid_overflow:
            lines.append("# For x86 processors without VNNI, whose 8-bit sums overflow.")
            lines.append(f"SEVEN_BITS = {self.seven_bits}")
        if "FULL_RANGE" in self.recipe.code:
            lines.append("# For a detector, whose high scores are rare and must not be clipped.")
            lines.append(f"FULL_RANGE = {self.full_range}")
        if self.recipe.calibrates:
            lines += ["", READ_SAMPLES if self._has_one_shape else READ_EACH_SAMPLE]
        return "\n".join([*lines, textwrap.dedent(self.recipe.code)])

    def write(self, folder: Path, source: str, target: str) -> None:
        (folder / SCRIPT).write_text(self.script(source, target))
        if not self.recipe.calibrates:
            return
        if self._has_one_shape:
            arrays = {name: np.stack([s[name] for s in self.samples]) for name in self.samples[0]}
        else:
            arrays = {f"{n}:{name}": v for n, s in enumerate(self.samples) for name, v in s.items()}
        write_archive(folder / CALIBRATION, arrays)

    @property
    def _has_one_shape(self) -> bool:
        return len({tuple(values.shape for values in each.values()) for each in self.samples}) < 2

    def step(self) -> Converter:
        quantizer, digest = self.recipe.quantizer, hashlib.sha256(self.script("", "").encode())
        for sample in self.samples:
            digest.update(digest_of(sample))

        def convert(task: Task) -> Finished:
            self.write(task.source.parent, task.source.name, str(task.destination))
            python = QUANTIZERS.python if quantizer.has_environment else sys.executable
            return execute_here([python, "-uP", SCRIPT], limits.CONVERT_SECONDS, task.source.parent)

        return Converter(
            f"{quantizer.package} {self.recipe.name}",
            quantizer.accepts,
            quantizer.produces,
            convert,
            lambda: f"{quantizer.version()} ({digest.hexdigest()[:12]})",
            keeps_order=quantizer.accepts == (quantizer.produces,),
        )


def digest_of(sample: Sample) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(sample):
        digest.update(sample[name].tobytes())
    return digest.digest()


def is_transformer(facts: Facts) -> bool:
    """Or another model whose work lies in matrix products."""
    products = ("matmul", "batchmatmul", "fullyconnected", "gemm")
    count = sum(n for name, n in facts.operators.items() if plain_name(name) in products)
    return count >= MIN_TRANSFORMER_PRODUCTS
