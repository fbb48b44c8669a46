"""optimum-intel's export to a stateful OpenVINO IR."""

from __future__ import annotations

import sys
from importlib.metadata import version

from edgegauge.worker.llm.converters import RESULT, WEIGHT_TYPES, RefusedError, describe_failure
from edgegauge.worker.llm.converters.text_part import text_checkpoint
from edgegauge.worker.pytorch.loading import allow_torchvision


def convert(bits: str) -> None:
    allow_torchvision()
    from optimum.commands.optimum_cli import main
    from optimum.exporters.openvino import model_configs

    # It refuses any transformers that its makers have not tried. Here the result is checked.
    for family in vars(model_configs).values():
        if isinstance(family, type) and getattr(family, "MAX_TRANSFORMERS_VERSION", None):
            family.MAX_TRANSFORMERS_VERSION = None  # type: ignore[attr-defined]
    # It would write a multimodal model as several graphs, of which none takes tokens.
    sys.argv = ["optimum-cli", "export", "openvino", "-m", text_checkpoint(), RESULT]
    sys.argv += ["--weight-format", WEIGHT_TYPES[int(bits)], "--task", "text-generation-with-past"]
    # The usual group of 128 does not divide every model's width.
    sys.argv += ["--group-size-fallback", "adjust"] if int(bits) == 4 else []
    try:
        main()
    except ImportError as error:
        if not (error.name or "").startswith("transformers."):
            raise
        raise RefusedError(
            f"it does not support this family with transformers {version('transformers')}: "
            f"{describe_failure(error)}"
        ) from None
