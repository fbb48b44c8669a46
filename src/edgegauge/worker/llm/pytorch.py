"""A checkpoint in transformers, at fp32. It is the reference."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import Any

from edgegauge.worker.adapter import SWITCH, Backend, Option, Placement, Runtime, UnsupportedError
from edgegauge.worker.llm.decoder import Decoder
from edgegauge.worker.pytorch.loading import allow_torchvision
from edgegauge.worker.pytorch.weights import load_language_model
from edgegauge.worker.tensors import Array

ROUNDED_GROUP, ROUNDED_STEPS = 64, 7


class Transformers(Decoder):
    # For several tokens at once, transformers ignores the cached state of e.g. LFM2 and Qwen3.5.
    block_tokens = None

    @staticmethod
    def import_runtime() -> str:
        allow_torchvision()
        import torch
        import transformers.modeling_utils  # noqa: F401

        # Caches refer to themselves, and would pile up.
        gc.enable()
        return str(torch.__version__)

    def load(self) -> None:
        import torch
        from transformers import AutoConfig

        torch.set_grad_enabled(False)
        if self.job.threads:
            torch.set_num_threads(self.job.threads)
        folder = Path(self.job.model).parent
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if factor := self.job.options.get("rope_factor"):
            stated = getattr(config.get_text_config(), "rope_parameters", None) or {}
            # Either one base, or one for each kind of layer.
            kinds = (each for each in (stated, *stated.values()) if isinstance(each, dict))
            if not (with_base := [each for each in kinds if "rope_theta" in each]):
                raise UnsupportedError("the model states no rope base")
            for each in with_base:
                each["rope_theta"] *= float(factor)
        self._model = load_language_model(folder, config=config, dtype=torch.float32)

    def prepare(self) -> None:
        self._cache = None
        if self.job.options["round_weights"] == "on":
            for weights in self._model.parameters():
                if weights.dim() > 1:
                    _round_to_4_bits(weights)

    def clear(self) -> None:
        self._cache = None

    def feed(self, ids: list[int]) -> Array:
        last: Array = self._forward(ids, 1)[-1]
        return last

    def feed_for_all(self, ids: list[int]) -> Array:
        return self._forward(ids, len(ids))

    def placement(self) -> Placement:
        import torch

        return Placement("cpu", "fp32", torch.get_num_threads(), options=(("cache", "f32"),))

    def _forward(self, ids: list[int], kept: int) -> Array:
        import torch

        result = self._model(
            torch.tensor([ids]), past_key_values=self._cache, use_cache=True, logits_to_keep=kept
        )
        self._cache = result.past_key_values
        logits: Array = result.logits[0].numpy()
        return logits


def _round_to_4_bits(weights: Any) -> None:
    """To the nearest step, in groups: the plainest of the schemes that people ship."""
    width = weights.shape[-1]
    groups = weights.view(-1, width if width % ROUNDED_GROUP else ROUNDED_GROUP)
    step = (groups.abs().amax(1, keepdim=True) / ROUNDED_STEPS).clamp_min(1e-30)
    groups.div_(step).round_().mul_(step)


RUNTIME = Runtime(
    name="pytorch",
    title="PyTorch",
    module="transformers",
    package="transformers",
    install="edgegauge install llm",
    formats=("checkpoint",),
    backends=(Backend("cpu", "transformers in eager mode"),),
    default_backends=("cpu",),
    options=(
        Option("round_weights", "round the weights to 4 bits", SWITCH, "off"),
        Option("rope_factor", "multiply every rope base by this"),
    ),
    environment=(("HF_HUB_OFFLINE", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1")),
    own_family_only=True,
    adapter=Transformers,
    import_runtime=Transformers.import_runtime,
)
