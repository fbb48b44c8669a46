"""Facts of the language models that are a folder. Each reader gets the file that names it."""

import json
import math
import re
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.formats.facts import DamagedModelError
from edgegauge.formats.flat_table import FlatTable
from edgegauge.formats.llm.facts import LanguageFacts, from_config, read_json, usual_bits
from edgegauge.formats.mnn.reader import CONVOLUTION_QUANTIZED
from edgegauge.formats.openvino_ir.layers import parse_xml, read_layers
from edgegauge.worker.runtimes._mnn_graph import NET_OPERATORS, OP_PARAMETERS, OP_TYPE
from edgegauge.worker.runtimes._mnn_operators import operator_name

# Fields of MNN's Convolution2D, of its common part, and of its quantisation.
COMMON, OUTPUT_COUNT, INPUT_COUNT, QUANTIZED_BITS = 0, 10, 11, 7
# What MNN's config.json may name, and the name where it does not.
MNN_FILES = {
    "llm_config": "llm_config.json",
    "llm_model": "llm.mnn",
    "llm_weight": "llm.mnn.weight",
}
MNN_OPTIONAL_FILES = {"embedding_file": "embeddings_bf16.bin", "ple_embed_file": ""}
MAX_SAFETENSORS_HEADER = 100_000_000


def read_checkpoint(path: Path) -> LanguageFacts:
    config = read_json(path)
    facts = from_config(config, "checkpoint")
    index = path.with_name("model.safetensors.index.json")
    is_sharded = not path.with_name("model.safetensors").exists()
    shards = (
        sorted({*read_json(index)["weight_map"].values()}) if is_sharded else ["model.safetensors"]
    )
    facts.parameters, facts.bits = 0, 32
    for shard in shards:
        with path.with_name(shard).open("rb") as file:
            length = min(int.from_bytes(file.read(8), "little"), MAX_SAFETENSORS_HEADER)
            tensors = json.loads(file.read(length))
        tensors.pop("__metadata__", None)
        end = 8 + length + max(tensor["data_offsets"][1] for tensor in tensors.values())
        if end > path.with_name(shard).stat().st_size:
            raise DamagedModelError(f"{shard} ends early")
        if config.get("tie_word_embeddings"):
            tensors.pop("lm_head.weight", None)
        facts.parameters += sum(math.prod(tensor["shape"]) for tensor in tensors.values())
    facts.companions = [*shards, index.name] if is_sharded else shards
    return facts


def read_genai(path: Path) -> LanguageFacts:
    import onnx

    model = read_json(path)["model"]
    decoder = model["decoder"]
    if "filename" not in decoder or "input_ids" not in decoder.get("inputs", {"input_ids": ""}):
        raise InputError(f"{path.parent} is a pipeline of several models. Name a text-only export.")
    graph = onnx.load(inside_folder(path, decoder["filename"]), load_external_data=False).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    tensors = []
    for node in graph.node:
        settings = {attribute.name: attribute.i for attribute in node.attribute}
        if node.op_type == "MatMulNBits":
            tensors.append((settings["K"] * settings["N"], settings.get("bits", 4)))
        elif node.op_type in ("MatMul", "Gather", "DequantizeLinear", "GatherBlockQuantized"):
            table = stored.get(node.input[node.op_type == "MatMul"])
            if table is not None and len(table.dims) > 1:
                name = onnx.TensorProto.DataType.Name(table.data_type)
                tensors.append((math.prod(table.dims), _bits_in(name)))
    places = (e.value for t in graph.initializer for e in t.external_data if e.key == "location")
    folder = Path(decoder["filename"]).parent
    cache = next((each for each in graph.input if each.name.startswith("past")), None)
    kinds = {onnx.TensorProto.FLOAT: "f32", onnx.TensorProto.FLOAT16: "f16"}
    heads = decoder.get("num_key_value_heads", 0) * decoder.get("head_size", 0)
    return LanguageFacts(
        format="genai",
        companions=[decoder["filename"], *sorted({str(folder / place) for place in places})],
        parameters=sum(count for count, _ in tensors),
        bits=usual_bits(tensors),
        layers=decoder.get("num_hidden_layers"),
        vocabulary=model.get("vocab_size"),
        context=model.get("context_length"),
        cached_values_per_token=2 * decoder.get("num_hidden_layers", 0) * heads or None,
        cache_type=kinds.get(cache.type.tensor_type.elem_type, "quantised") if cache else None,
    )


def read_openvino(path: Path) -> LanguageFacts:
    layers = read_layers(parse_xml(path.read_bytes())).values()
    if not any("input_ids" in each.outputs[0].names for each in layers if each.type == "Parameter"):
        raise InputError(f"{path} takes no input_ids, so it is no language model. Use `run`.")
    config, weights = path.with_name("config.json"), path.with_suffix(".bin")
    facts = from_config(read_json(config) if config.exists() else {}, "openvino")
    # Tied weights are two layers with one place in the file. Scales end in an axis of 1.
    stored = {
        (int(each.settings["offset"]), int(each.settings["size"])): each.outputs[0]
        for each in layers
        if each.type == "Const"
    }
    if max(map(sum, stored), default=0) > weights.stat().st_size:
        raise DamagedModelError(f"{weights.name} ends early")
    tensors = [
        (math.prod(size or 0 for size in port.shape), _bits_in(port.precision))
        for port in stored.values()
        if sum(size != 1 for size in port.shape) > 1 and port.shape[-1] != 1
    ]
    facts.parameters, facts.bits = sum(count for count, _ in tensors), usual_bits(tensors)
    # The graph holds the positions, and the configuration beside it proves nothing of them.
    facts.companions, facts.rope_base = [weights.name], None
    return facts


def read_mnn(path: Path) -> LanguageFacts:
    config = read_json(path)
    files = {key: config.get(key, name) for key, name in MNN_FILES.items()}
    config = read_json(inside_folder(path, files["llm_config"])) | config
    optional = (config.get(key, name) for key, name in MNN_OPTIONAL_FILES.items())
    net, tensors = FlatTable.root(inside_folder(path, files["llm_model"]).read_bytes()), []
    for operator in net.tables(NET_OPERATORS):
        is_product = operator_name(operator.scalar(OP_TYPE, "int32")) == "Convolution"
        if (
            is_product
            and (table := operator.table(OP_PARAMETERS))
            and (sizes := table.table(COMMON))
        ):
            count = sizes.scalar(OUTPUT_COUNT, "int32") * sizes.scalar(INPUT_COUNT, "int32")
            quantized = table.table(CONVOLUTION_QUANTIZED)
            tensors.append(
                (count, quantized.scalar(QUANTIZED_BITS, "int32") or 16 if quantized else 32)
            )
    weights_bytes = inside_folder(path, files["llm_weight"]).stat().st_size
    parameters = sum(count for count, _ in tensors)
    # Older exports do not state their bits.
    at_most = 2 ** math.floor(math.log2(max(1, 8 * weights_bytes / max(parameters, 1))))
    if at_most < 2:
        raise DamagedModelError(f"{files['llm_weight']} ends early")
    return LanguageFacts(
        format="mnn",
        companions=[
            *files.values(),
            config.get("tokenizer_file", "tokenizer.txt"),
            *(name for name in optional if name and (path.parent / name).is_file()),
        ],
        parameters=parameters or None,
        bits=min(usual_bits(tensors) or at_most, at_most),
        layers=config.get("layer_nums"),
        context=config.get("max_position_embeddings"),
    )


def inside_folder(path: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f'{path} names "{name}", which is outside its folder. Export it again.')
    return path.parent / name


def _bits_in(type_name: str) -> int:
    found = re.search(r"\d+", type_name)
    return int(found[0]) if found else 32
