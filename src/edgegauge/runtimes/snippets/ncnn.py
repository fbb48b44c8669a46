"""ncnn's Net."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import NoSnippetError, outputs_of
from edgegauge.worker.runtimes.ncnn import FLAGS


def write(setup: Setup, path: str) -> Iterator[str]:
    facts, precision = setup.artifact.model.facts, setup.options["precision"]
    if any(tensor.batch_axis is not None for tensor in (*facts.inputs, *facts.outputs)):
        raise NoSnippetError
    halves = ("use_fp16_storage", "use_fp16_packed", "use_fp16_arithmetic")
    settings = {
        **({"num_threads": setup.threads} if setup.threads else {}),
        "use_vulkan_compute": setup.backend.name == "vulkan",
        **dict.fromkeys(halves, precision in ("fp16", "auto")),
        "use_bf16_storage": precision == "bf16",
        **{flag: setup.options[option] == "on" for option, flag in FLAGS.items()},
    }
    yield "import ncnn\n\nnet = ncnn.Net()"
    yield from (f"net.opt.{name} = {value}" for name, value in settings.items())
    yield f"""assert net.load_param({path!r}) == 0
assert net.load_model({path.rpartition(".")[0] + ".bin"!r}) == 0

def run(inputs):
    extractor = net.create_extractor()
    for name, values in inputs.items():
        extractor.input(name, ncnn.Mat(values).clone())
    return [extractor.extract(name)[1].numpy().copy() for name in {outputs_of(setup)}]"""
