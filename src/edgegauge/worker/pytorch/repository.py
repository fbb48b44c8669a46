"""Exports a transformers or timm folder: `boot.py repository FOLDER DESTINATION.pt2`.

Only the two libraries' own classes and safetensors weights are loaded, never the folder's code.
"""

from __future__ import annotations

import gc
import inspect
import json
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from edgegauge.worker.pytorch.export import cause_of
from edgegauge.worker.pytorch.loading import allow_torchvision, import_torch
from edgegauge.worker.pytorch.notes import NOTES
from edgegauge.worker.pytorch.parts import BY_PRODUCT, name_part, tensors_run_by
from edgegauge.worker.pytorch.processor import reproduce, timm_processor, transformers_processor
from edgegauge.worker.pytorch.side_files import PROCESSORS, write_side_files
from edgegauge.worker.pytorch.weights import (
    UNLOADED,
    Loaded,
    UnloadedError,
    load_timm,
    load_transformers,
)

DEFAULT_TOKENS, DEFAULT_AUDIO_SAMPLES = 128, 16000
# An export takes a size of 1 for a fixed one.
EXAMPLE_BATCH = 2
DEFAULT_IMAGE_SIDE = 224

Notes = dict[str, Any]


class Prepared(NamedTuple):
    loaded: Loaded
    # What is exported of it, and the example for that.
    module: Any
    inputs: dict[str, Any]
    notes: Notes
    # Gets the tensors that the export runs. None means the whole model.
    name_part: Callable[[list[Any]], str | None] = lambda used: None


def from_timm(folder: Path, config: dict[str, Any]) -> Prepared:
    import timm

    torch = import_torch()
    loaded = load_timm(folder)
    model = loaded.model
    settings = timm.data.resolve_model_data_config(model)
    labels = config.get("label_names") or []
    if not labels and (subset := timm.data.infer_imagenet_subset(model)):
        known = timm.data.ImageNetInfo(subset)
        labels = [f"{n} {known.label_name_to_description(n)}" for n in known.label_names()]
    found = reproduce(lambda: timm_processor(settings), settings["input_size"][0])
    notes = {
        "outputs": ["logits"],
        "labels": labels,
        "image": found.facts,
        "image_source": "config.json",
    }
    inputs = {"x": torch.zeros(EXAMPLE_BATCH, *settings["input_size"])}
    return Prepared(loaded, model, inputs, notes)


def from_transformers(folder: Path, config: dict[str, Any]) -> Prepared:
    import transformers

    torch = import_torch()
    name = (config.get("architectures") or ["AutoModel"])[0]
    if not hasattr(transformers, name):
        raise ValueError(
            f"transformers has no {name}, and a repository's own code is never run. Load it "
            "yourself, and pass it through edgegauge.from_torch"
        )
    kind = getattr(transformers, name)
    loaded = load_transformers(kind, folder, dtype=torch.float32, attn_implementation="eager")
    whole = loaded.model
    # A decoder's loop over tokens is the application's, so the encoder is what runs once.
    takes_tokens = "decoder_input_ids" in inspect.signature(whole.forward).parameters
    is_encoder = whole.config.is_encoder_decoder and takes_tokens
    model = whole.get_encoder() if is_encoder else whole
    model.config.use_cache = False
    inputs, notes = _examples(whole.main_input_name, whole.config, folder)
    if "input_ids" in inputs and _takes_pairs(model):
        inputs["token_type_ids"] = torch.zeros_like(inputs["input_ids"])
        notes["axes"]["token_type_ids"] = notes["axes"]["input_ids"]
    with torch.no_grad():
        results = model.eval()(**inputs)
    first, *others = results.keys()
    kept = [first, *(n for n in others if torch.is_tensor(results[n]) and not BY_PRODUCT.search(n))]
    labels = [label for _, label in sorted((whole.config.id2label or {}).items())]
    has_classes = re.search("Classification|Detection|SemanticSegmentation", name)
    has_names = has_classes and labels[:1] != ["LABEL_0"] and not is_encoder

    class Answers(torch.nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        # An export with open dimensions cannot take **keywords.
        def forward(
            self,
            input_ids: Any = None,
            attention_mask: Any = None,
            token_type_ids: Any = None,
            pixel_values: Any = None,
            input_features: Any = None,
            input_values: Any = None,
        ) -> Any:
            given = locals()
            found = self.model(**{name: given[name] for name in inputs})
            return tuple(found[name] for name in kept)

    def part(used: list[Any]) -> str | None:
        lost = [name for name in others if name not in kept]
        return "encoder" if is_encoder else name_part(whole, used, kept, lost)

    notes |= {"outputs": kept, "labels": labels if has_names else []}
    return Prepared(loaded, Answers(), inputs, notes, part)


def _takes_pairs(model: Any) -> bool:
    """GPT-2 takes token types too, but has no table for them: even zeros change its result."""
    takes_types = "token_type_ids" in inspect.signature(model.forward).parameters
    return takes_types and getattr(model.config, "type_vocab_size", 0) > 1


def _examples(main: str, config: Any, folder: Path) -> tuple[dict[str, Any], Notes]:
    torch = import_torch()
    if main == "input_ids":
        # RoBERTa keeps two positions for itself.
        length = min(DEFAULT_TOKENS, getattr(config, "max_position_embeddings", 10**6) - 2)
        ones = torch.ones(EXAMPLE_BATCH, length, dtype=torch.int64)
        inputs = {main: ones, "attention_mask": ones.clone()}
        # With a mask that keeps everything, the library may leave the masking out.
        inputs["attention_mask"][1, length // 2 :] = 0
        return inputs, {"axes": {name: {1: ("sequence_length", length)} for name in inputs}}
    if main == "pixel_values":
        return _image_example(folder, config)
    if main == "input_features" and hasattr(config, "num_mel_bins"):
        frames = 2 * config.max_source_positions
        return {main: torch.zeros(EXAMPLE_BATCH, config.num_mel_bins, frames)}, {}
    if main == "input_values" and not hasattr(config, "num_mel_bins"):
        audio = torch.zeros(EXAMPLE_BATCH, DEFAULT_AUDIO_SAMPLES)
        return {main: audio}, {"axes": {main: {1: ("samples", DEFAULT_AUDIO_SAMPLES)}}}
    raise ValueError(
        f"no example is known for its input {main}. Pass the model through edgegauge.from_torch"
    )


def _image_example(folder: Path, config: Any) -> tuple[dict[str, Any], Notes]:
    channels = getattr(config, "num_channels", 3)
    side = getattr(config, "image_size", None) or DEFAULT_IMAGE_SIDE
    height, width = (side, side) if isinstance(side, int) else side
    notes: Notes = {}
    if sources := [name for name in PROCESSORS if (folder / name).exists()]:
        found = reproduce(lambda: transformers_processor(folder), channels)
        width, height = found.size or (width, height)
        notes = {"image": found.facts, "image_source": sources[0]}
        if found.follows_image:
            notes["axes"] = {"pixel_values": {2: ("height", height), 3: ("width", width)}}
    return {"pixel_values": import_torch().zeros(EXAMPLE_BATCH, channels, height, width)}, notes


def _program(model: Any, inputs: dict[str, Any], open_axes: dict[str, Any]) -> Any:
    torch = import_torch()
    shapes = torch.export.ShapesCollection()
    for name, tensor in inputs.items():
        shapes[tensor] = dict.fromkeys(open_axes[name], torch.export.Dim.AUTO)
    with torch.no_grad():
        program = torch.export.export(model.eval(), (), inputs, dynamic_shapes=shapes, strict=False)
    first = next(n for n in program.graph.nodes if n.name == next(iter(inputs)))
    batch = first.meta["val"].shape[0]
    is_open = isinstance(batch, torch.SymInt) and not batch.node.expr.is_number
    if not is_open and batch > 1:
        # A model that fixes its batch, as RT-DETR does, would be timed on two samples a call.
        return _program(model, {name: each[:1].clone() for name, each in inputs.items()}, open_axes)
    return program


def export(folder: Path, destination: str) -> None:
    torch = import_torch()
    allow_torchvision()
    config = json.loads((folder / "config.json").read_text("utf-8-sig"))
    load = from_timm if "architecture" in config else from_transformers
    loaded, model, inputs, notes, part = load(folder, config)
    axes = {name: {0: ("batch", 1), **notes.get("axes", {}).get(name, {})} for name in inputs}
    try:
        program = _program(model, inputs, axes)
    except Exception:
        if not notes.get("image", {}).get("short_side"):
            raise
        # Not every model can leave an image's size open.
        traceback.print_exc()
        program = _program(model, inputs, dict.fromkeys(inputs, (0,)))
    used = tensors_run_by(program, model)
    loaded.require(used)
    notes |= {"axes": axes, "part": part(used)}
    torch.export.save(program, destination, extra_files={NOTES: json.dumps(notes)})
    if load is from_timm:
        stated = {"architecture": config["architecture"], "num_classes": loaded.model.num_classes}
        Path(destination).with_name("config.json").write_text(json.dumps(stated))
    else:
        write_side_files(folder, loaded.model, Path(destination).parent)


def main(folder: str, destination: str) -> None:
    gc.enable()
    try:
        export(Path(folder), destination)
    except UnloadedError as error:
        sys.exit(f"{UNLOADED}{error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"export failed: {cause_of(error)}")
