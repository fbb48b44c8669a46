"""`zoo:NAME`: built-in models, generated with seeded weights. They are untrained."""

import re
from pathlib import Path

from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.errors import InputError
from edgegauge.targets.local import run_module

PREFIX = "zoo:"
NAME = re.compile(
    r"zoo:(?:resnet50|mobilenet_v([12])(?:_(1\.0|0\.75|0\.50?|0\.35|0\.25))?"
    r"(?:_(96|128|160|192|224))?)(_int8)?"
)


def generate(name: str) -> Path:
    match = NAME.fullmatch(name)
    if not match:
        raise InputError(
            f"there is no built-in model {name}. Write zoo:mobilenet_v1 or zoo:mobilenet_v2, and "
            "if you like a width (_1.0, _0.75, _0.5, _0.35, _0.25), a size (_224, _192, _160, "
            "_128, _96) and _int8: zoo:mobilenet_v2_0.5_128_int8. For a larger model, write "
            "zoo:resnet50 or zoo:resnet50_int8."
        )
    version, width, side, int8 = match.groups()
    family = "mobilenet" if version else "resnet"
    arguments = [version, str(float(width or 1)), side or "224"] if version else []
    arguments.append("int8" if int8 else "float32")

    def build(folder: Path) -> None:
        module = f"edgegauge.sources.{family}"
        run_module(f"generating {name}", module, [*arguments, "model.tflite"], folder)

    code = code_version(
        f"sources/{family}.py",
        "sources/network.py",
        "formats/tflite/writer.py",
        "data/generated_images.py",
    )
    return cached("zoo", key_of(arguments, code), build) / "model.tflite"
