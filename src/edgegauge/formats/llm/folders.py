"""Facts of the language models that are a folder. Each reader gets the file that names it."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.formats.flat_table import FlatTable
from edgegauge.formats.llm.facts import TEXT_PART, LanguageFacts, from_config, read_json, usual_bits
from edgegauge.formats.mnn.reader import CONVOLUTION_QUANTIZED
from edgegauge.formats.openvino_ir.layers import parse_xml, read_layers
from edgegauge.formats.weight_files import read_safetensors_header, require_content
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
EMBEDDING = re.compile("embed|wte")
TEXT_TENSOR = re.compile("language_model|text_model|^lm_head")
MNN_OPTIONAL_FILES = {"embedding_file": "embeddings_bf16.bin", "ple_embed_file": ""}


def read_checkpoint(path: Path) -> LanguageFacts:
    config = read_json(path)
    facts = from_config(config, "checkpoint")
    whole = "model.safetensors"
    index = path.with_name(f"{whole}.index.json")
    is_sharded = not path.with_name(whole).exists()
    shards = sorted({*read_json(index)["weight_map"].values()}) if is_sharded else [whole]
    sizes = {
        name: math.prod(tensor["shape"])
        for shard in shards
        for name, tensor in read_safetensors_header(path.with_name(shard)).items()
    }
    if facts.part:
        sizes = {name: size for name, size in sizes.items() if TEXT_TENSOR.search(name)} or sizes
    # A tied matrix may be stored under both its names, or under either.
    if config.get("tie_word_embeddings") and any(map(EMBEDDING.search, sizes)):
        sizes.pop("lm_head.weight", None)
    facts.parameters, facts.bits = sum(sizes.values()), 32
    facts.companions = [*shards, index.name] if is_sharded else shards
    return facts


def read_genai(path: Path) -> LanguageFacts:
    import onnx

    model = read_json(path)["model"]
    decoder = model["decoder"]
    if "filename" not in decoder or "input_ids" not in decoder.get("inputs", {"input_ids": ""}):
        raise InputError(f"{path.parent} is a pipeline of several models. Name a text-only export.")
    with _blamed(inside_folder(path, decoder["filename"])) as file:
        graph = onnx.load(file, load_external_data=False).graph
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
    folder = Path(decoder["filename"]).parent
    ends: dict[str, int] = {}
    for tensor in (tensor for tensor in graph.initializer if tensor.external_data):
        where = {entry.key: entry.value for entry in tensor.external_data}
        place = str(folder / where["location"])
        end = int(where.get("offset", 0)) + int(where.get("length", 0))
        ends[place] = max(end, ends.get(place, 0))
    for place, end in ends.items():
        require_content(inside_folder(path, place), end)
    cache = next((each for each in graph.input if each.name.startswith("past")), None)
    kinds = {onnx.TensorProto.FLOAT: "f32", onnx.TensorProto.FLOAT16: "f16"}
    heads = decoder.get("num_key_value_heads", 0) * decoder.get("head_size", 0)
    return LanguageFacts(
        format="genai",
        companions=[decoder["filename"], *sorted(ends)],
        parameters=sum(count for count, _ in tensors),
        bits=usual_bits(tensors),
        layers=decoder.get("num_hidden_layers"),
        vocabulary=model.get("vocab_size"),
        context=model.get("context_length"),
        cached_values_per_token=2 * decoder.get("num_hidden_layers", 0) * heads or None,
        cache_type=kinds.get(cache.type.tensor_type.elem_type, "quantised") if cache else None,
    )


def read_openvino(path: Path) -> LanguageFacts:
    require_content(path)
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
    require_content(weights, max(map(sum, stored), default=0))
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
    with _blamed(inside_folder(path, files["llm_model"])) as file:
        tensors = list(_mnn_products(file))
    weights = inside_folder(path, files["llm_weight"])
    parameters = sum(count for count, _ in tensors)
    # No weight has fewer than two bits.
    require_content(weights, parameters // 4)
    weights_bytes = weights.stat().st_size
    # Older exports do not state their bits.
    at_most = 2 ** math.floor(math.log2(max(1, 8 * weights_bytes / max(parameters, 1))))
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
        part=TEXT_PART if config.get("is_visual") or config.get("is_audio") else None,
    )


def _mnn_products(graph: Path) -> Iterator[tuple[int, int]]:
    """Yield the number of weights and their bits for each matrix product."""
    for operator in FlatTable.root(graph.read_bytes()).tables(NET_OPERATORS):
        if operator_name(operator.scalar(OP_TYPE, "int32")) != "Convolution":
            continue
        if (table := operator.table(OP_PARAMETERS)) and (sizes := table.table(COMMON)):
            count = sizes.scalar(OUTPUT_COUNT, "int32") * sizes.scalar(INPUT_COUNT, "int32")
            quantized = table.table(CONVOLUTION_QUANTIZED)
            yield count, quantized.scalar(QUANTIZED_BITS, "int32") or 16 if quantized else 32


@contextmanager
def _blamed(file: Path) -> Iterator[Path]:
    """Name this file, and not the settings that led to it, if it cannot be parsed."""
    require_content(file)
    try:
        yield file
    # Parsers have no closed list of ways to fail.
    except Exception:
        raise InputError(f"{file} is truncated or damaged. Download or export it again.") from None


def inside_folder(path: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f'{path} names "{name}", which is outside its folder. Export it again.')
    return path.parent / name


def _bits_in(type_name: str) -> int:
    found = re.search(r"\d+", type_name)
    return int(found[0]) if found else 32
