"""The flags of `llm`."""

from edgegauge import limits
from edgegauge.flags import declared as f
from edgegauge.flags import timing
from edgegauge.flags.flag import Flag, Topic
from edgegauge.flags.limits import MAX_LATENCY, MAX_MEMORY, MAX_SIZE
from edgegauge.flags.parsing import parse_counts

WEIGHTS = Flag(
    "--weights",
    str,
    "BITS",
    "The bits to convert a checkpoint's weights to, each with its own row: 4, 8, 16 or 32. "
    "llama.cpp also takes its own names, e.g. Q5_K_M.",
    Topic.CANDIDATES,
    default="8,4",
    is_list=True,
)
PROMPT = Flag(
    "--prompt",
    str,
    "TOKENS",
    "The prompts' lengths. Each is timed, and so is decoding after it.",
    Topic.INPUTS,
    default="128,512",
    is_list=True,
    bounds=(1, limits.TOKENS),
    parse=parse_counts,
)
GENERATE = Flag(
    "--generate",
    int,
    "TOKENS",
    "The tokens to decode after each prompt.",
    Topic.INPUTS,
    default="32",
    bounds=(1, limits.TOKENS),
)
TEXT = Flag(
    "--text",
    str,
    "FILE",
    "UTF-8 text of over 1,000 tokens, to prompt and to check with.",
    Topic.INPUTS,
    default="a built-in English text",
)
TOLERANCE = Flag(
    "--tolerance",
    float,
    "KL",
    "The KL divergence beyond which a row is wrong.",
    Topic.CHECK,
    default="by the model and the weights' bits",
    bounds=(0, 1000),
)
TIMING_HELP = {
    "time": timing.TIME.but(default="15 for each row"),
    "runs": timing.RUNS.but(help="Time each phase exactly this often, in place of --time."),
    "timeout": timing.TIMEOUT.but(default=f"{limits.PREFILL_SECONDS:g}"),
}
LLM = (
    f.MODELS.but(
        help="A .gguf file, a folder for ONNX Runtime GenAI, OpenVINO or MNN, or a checkpoint as "
        "a folder or hf://OWNER/REPO."
    ),
    f.RUNTIMES.but(
        help="A candidate: llama.cpp, onnxruntime-genai, openvino, mnn or pytorch.",
        default="each that reads the model",
    ),
    *(WEIGHTS, f.TARGETS, f.THREADS.but(default="the cores, up to 4"), f.CPUS),
    *(PROMPT, GENERATE, TEXT, TOLERANCE),
    f.REFERENCE.but(help="Check against this checkpoint or file.", default="the checkpoint"),
    *(
        TIMING_HELP.get(flag.keyword, flag)
        for flag in timing.FLAGS
        if flag.keyword in timing.COMMON
    ),
    f.FAIL_IF_SLOWER.but(help="Fail if any phase takes this much longer than the first model's."),
    MAX_LATENCY.but(
        help="The longest that the first prompt may take to its first token (e.g. 1s)."
    ),
    *(MAX_SIZE, MAX_MEMORY, f.LABEL),
    f.EXPORT.but(help="Save the recommended row with its tokenizer, and an example that chats."),
)
