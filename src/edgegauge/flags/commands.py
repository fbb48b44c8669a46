"""Which flags each measuring command takes. They are the keywords of its Python function."""

from edgegauge.flags import declared as f
from edgegauge.flags import limits, timing
from edgegauge.flags.flag import Flag, Topic
from edgegauge.flags.llm import LLM as LLM

SIZE_FLAGS = (f.SHAPES, f.DIMS, f.SIGNATURE)
MODEL_FLAGS = (
    *(f.INPUTS, *SIZE_FLAGS, f.SEED),
    *(f.PRESET, f.MEAN, f.STD, f.BGR, f.CROP, f.RESIZE, f.FILTER),
    *(f.TOKENIZER, f.TEXT_COLUMN, f.SAMPLE_RATE),
    *(f.EXPECT, f.REFERENCE, f.OUTPUTS, f.TOLERANCE, f.TASK, f.CONTRACT),
)
DATA_FLAGS = (
    f.LIMIT,
    f.IMAGES,
    f.LABELS,
    f.LABEL_COLUMN,
    f.LABEL_OFFSET,
    f.LABEL_ORDER,
    f.RAW_TYPE,
)
LAB_FLAGS = (f.LAB, f.DEVICE_CLASS)
DELIVERY_FLAGS = (f.JSON, f.CSV, f.HTML, f.MARKDOWN, f.MATRIX, f.JUNIT, f.DETAILS, f.QUIET)
TRACE = Flag("--trace", str, "FILE|-", "Write a trace that opens in Perfetto.", Topic.OUTPUT)
SEARCH_TIME = timing.TIME.but(
    help="The time budget for the whole search.", default="30 to 300, by the model's latency"
)
SEARCHED_THREADS = f.THREADS.but(
    help="The thread counts to try.", default="up to the number of cores"
)
A_CAPTURE = "Or the folder of `edgegauge capture`."
OWN_RUNTIME = f.RUNTIMES.but(default="each model's own runtime")
RULES_RUNTIME = f.RUNTIMES.but(default="the runtime that the rules name")

RUN = (
    f.MODELS.but(help=f"{f.MODELS.help} {A_CAPTURE}"),
    *(f.RUNTIMES, f.TARGETS, f.THREADS.but(default="1, or a captured program's"), f.CPUS),
    *timing.FLAGS,
    *(f.FAIL_IF_SLOWER, f.FAIL_IF_CHANGED, *limits.MEASURED, *MODEL_FLAGS, f.EXPORT, f.LABEL),
    Flag("--save-outputs", str, "DIR", "Save the inputs and every row's outputs.", Topic.OUTPUT),
)
TUNE = (
    f.MODEL.but(help=f"{f.MODEL.help} {A_CAPTURE}"),
    f.RUNTIMES.but(help="Search only this runtime. What it sets stays fixed."),
    f.TARGET,
    SEARCHED_THREADS,
    SEARCH_TIME,
    f.DATA.but(required=False),
    f.EXPORT.but(help="Save the winner, with an example of its use."),
    *(f.CPUS, f.EXHAUSTIVE, f.OBJECTIVE, *limits.MEASURED, limits.MAX_ACCURACY_DROP),
    *(timing.TIMEOUT, *DATA_FLAGS, *MODEL_FLAGS, f.LABEL),
)
EVALUATE = (
    *(f.MODELS, OWN_RUNTIME, f.TARGETS, f.THREADS, f.CPUS, timing.TIME, timing.TIMEOUT),
    *(f.DATA, *DATA_FLAGS, *MODEL_FLAGS, *limits.MEASURED, f.LABEL),
    limits.MAX_ACCURACY_DROP.but(
        help="Fail unless each row is proven to lose at most this many points against the first.",
        default=None,
    ),
    f.EXPORT.but(help="Save each model's fastest row, with an example of its use."),
    Flag("--detections", str, "DIR", "Save a detector's results in COCO's format.", Topic.OUTPUT),
)
CALIBRATION = Flag(
    "--calibration",
    str,
    "PATH",
    "Real inputs to calibrate with, in any form that --input or --data takes.",
    Topic.DATA,
    default="some of --data",
)
RECIPES = Flag(
    "--recipe",
    str,
    "NAME",
    "Try only this recipe.",
    Topic.CANDIDATES,
    api_name="recipes",
    repeats=True,
    default="all",
)
KEEP_FLOAT = Flag(
    "--keep-float",
    str,
    "PATTERN",
    "Do not quantise the layers whose names match (e.g. '/model.22/*').",
    Topic.CANDIDATES,
    repeats=True,
)
QUANTIZE_OBJECTIVE = f.OBJECTIVE.but(
    help="What to minimise: median latency, or size.", choices=("median", "size")
)
QUANTIZE = (
    *(f.MODEL, f.RUNTIMES, RECIPES, KEEP_FLOAT, f.TARGET, SEARCHED_THREADS, f.CPUS),
    *(SEARCH_TIME, timing.TIMEOUT, CALIBRATION, f.DATA.but(required=False), *DATA_FLAGS),
    *(QUANTIZE_OBJECTIVE, *limits.MEASURED, limits.MAX_ACCURACY_DROP, f.LABEL),
    *(flag for flag in MODEL_FLAGS if flag not in (f.INPUTS, f.EXPECT, f.REFERENCE)),
    f.EXPORT.but(help="Save the recommended row, with an example and a script that rebuilds it."),
)
VALIDATE = (
    *(f.MODEL, f.RULES, RULES_RUNTIME, f.TARGET, timing.TIMEOUT),
    Flag("--image", str, "FILE", "An image to try the model on.", Topic.DATA),
    Flag("--label", str, "CLASS", "That image's class: a name, or the model's index.", Topic.DATA),
    f.LABELS,
)
SCORE = (
    *(f.MODEL, f.RULES, RULES_RUNTIME, f.TARGET, f.CPUS, timing.TIMEOUT, f.DATA, *DATA_FLAGS),
    Flag(
        "--baseline",
        str,
        "CSV",
        "Fit the frontier to this table of latencies and accuracies.",
        Topic.GOAL,
    ),
)
PROFILE = (
    *(
        f.MODELS,
        OWN_RUNTIME,
        f.TARGETS,
        f.THREADS,
        f.CPUS,
        timing.TIME,
        timing.TIMEOUT,
        *MODEL_FLAGS,
    ),
    Flag(
        "--diverge",
        bool,
        None,
        "For a candidate with wrong output, find the first operator that is wrong.",
        Topic.CHECK,
    ),
)
MICRO = (
    f.MODEL,
    Flag(
        "--ram", str, "SIZE", "Fail if the model needs more RAM than this (e.g. 256K).", Topic.GOAL
    ),
    Flag("--flash", str, "SIZE", "Fail if it needs more flash than this (e.g. 1M).", Topic.GOAL),
    Flag(
        "--arena",
        str,
        "SIZE",
        "Fail if the host cannot run it in a tensor arena of this size.",
        Topic.GOAL,
    ),
    Flag(
        "--npu",
        str,
        "NAME",
        "Add Vela's estimates for this NPU (e.g. ethos-u55-128).",
        Topic.CANDIDATES,
    ),
    Flag(
        "--firmware",
        str,
        "ELF",
        "Run your build of TFLM's generic benchmark on QEMU.",
        Topic.CANDIDATES,
    ),
    Flag(
        "--board",
        str,
        "NAME",
        "The QEMU machine for --firmware.",
        Topic.CANDIDATES,
        default="mps2-an386",
    ),
    *(timing.TIME, timing.TIMEOUT, *MODEL_FLAGS),
)
INSPECT = (
    *(f.MODEL, f.TARGET),
    *(flag for flag in MODEL_FLAGS if flag not in (f.EXPECT, f.REFERENCE, f.TOLERANCE)),
    Flag("--save-contract", str, "FILE", "Write the contract as TOML, to edit.", Topic.OUTPUT),
)

A_RECORD = "A record's file or name, `latest`, or `latest~1` for the one before."
COMPARE = (
    Flag("old", str, "OLD", A_RECORD, required=True),
    Flag("new", str, "NEW", "The record to compare with it.", required=True),
    f.FAIL_IF_SLOWER.but(help="Fail if latency rose by more than this.", default="5%"),
    Flag(
        "--fail-if-load-slower",
        str,
        "PERCENT",
        "Fail if the time to load and prepare rose by more than this.",
        Topic.GOAL,
    ),
    Flag(
        "--fail-if-larger", str, "PERCENT", "Fail if memory use rose by more than this.", Topic.GOAL
    ),
)
SUITE = (
    Flag("suite", str, "FILE", "A suite."),
    *(f.TARGETS, timing.TIME, timing.UNTIL, timing.RUNS, f.LABEL),
)
IMPORT = (
    Flag("logs", str, "LOG...", "A program's output, or logcat's.", required=True, repeats=True),
    Flag(
        "--runtime",
        str,
        "NAME",
        "The runtime whose program wrote it, if that is not recognised.",
        Topic.CANDIDATES,
    ),
)
BY_NAME = {
    "run": RUN,
    "tune": TUNE,
    "eval": EVALUATE,
    "quantize": QUANTIZE,
    "llm": LLM,
    "validate": VALIDATE,
    "score": SCORE,
    "profile": PROFILE,
    "micro": MICRO,
    "compare": COMPARE,
    "import": IMPORT,
}
# Those that name something to read or to write, each once.
FILE_FLAGS = tuple(
    {
        flag.keyword: flag
        for flags in (*BY_NAME.values(), INSPECT, SUITE, DELIVERY_FLAGS, (TRACE, f.BUNDLE))
        for flag in flags
        if flag.names_a_file
    }.values()
)
