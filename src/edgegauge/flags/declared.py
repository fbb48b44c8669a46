"""The flags that more than one command takes, or that a suite or a lab job can set."""

from edgegauge import limits
from edgegauge.flags.flag import Flag, Topic
from edgegauge.flags.parsing import parse_dims, parse_floats, parse_shapes

A_MODEL = (
    "A model file (.tflite, .onnx, .pt2, .pte and others), zoo:NAME or hf://OWNER/REPO[/FILE]."
)
A_TARGET = "The device: local, adb[:SERIAL], ssh:[USER@]HOST or browser[:chromium|firefox|adb]."
SIZES = (0, limits.TENSOR_BYTES)

MODEL = Flag("model", str, "MODEL", A_MODEL, required=True)
MODELS = Flag("models", str, "MODEL...", A_MODEL, required=True, repeats=True)

RUNTIMES = Flag(
    "--runtime",
    str,
    "RUNTIME[:BACKEND][,KEY=VALUE...]",
    "A candidate. The first is the baseline. `edgegauge doctor` lists backends and options.",
    Topic.CANDIDATES,
    api_name="runtimes",
    short="-r",
    repeats=True,
    default="every installed runtime",
)
TARGET = Flag("--target", str, "TARGET", A_TARGET, Topic.CANDIDATES, default="local")
TARGETS = TARGET.but(help=f"{A_TARGET} Several are measured in parallel.", repeats=True)
THREADS = Flag(
    "--threads",
    str,
    "COUNTS",
    "Thread counts, each with its own row (e.g. 1,2,4 or 1..8 or auto).",
    Topic.CANDIDATES,
    default="1",
    is_list=True,
)
CPUS = Flag(
    "--cpus",
    str,
    "CORES",
    "Pin to these cores: big, little, prime, a range (4-7) or a mask (0xf0).",
    Topic.CANDIDATES,
)

FAIL_IF_SLOWER = Flag(
    "--fail-if-slower",
    str,
    "PERCENT",
    "Time all models together, and fail if one is this much slower than the first (e.g. 5%).",
    Topic.GOAL,
)
FAIL_IF_CHANGED = Flag(
    "--fail-if-changed",
    bool,
    None,
    "Fail if a model's outputs differ from the first model's.",
    Topic.GOAL,
)
OBJECTIVE = Flag(
    "--objective",
    str,
    "NAME",
    "What to minimise: median or p90 latency, cold (load, prepare and first call), or size.",
    Topic.GOAL,
    default="median",
    choices=("median", "p90", "cold", "size"),
)
EXHAUSTIVE = Flag(
    "--exhaustive",
    bool,
    None,
    "Probe the backends again, and measure every configuration.",
    Topic.CANDIDATES,
)
RULES = Flag(
    "--rules",
    str,
    "NAME|FILE",
    "The challenge's rules: ovic-classify, ovic-detect or a TOML file.",
    Topic.GOAL,
    required=True,
)

INPUTS = Flag(
    "--input",
    str,
    "[NAME=]FILE",
    "Real input: .npy, .npz, .pb, raw .bin, CSV, text, audio, an image, a folder or a capture.",
    Topic.INPUTS,
    api_name="inputs",
    repeats=True,
    default="generated inputs",
)
SHAPES = Flag(
    "--shape",
    str,
    "[NAME=]1,3,224,224",
    "An input's shape. With several for one input, `run` measures each.",
    Topic.INPUTS,
    api_name="shapes",
    repeats=True,
    bounds=SIZES,
    parse=lambda _, texts: parse_shapes(texts),
)
DIMS = Flag(
    "--dim",
    str,
    "NAME=N",
    "The size of a dynamic dimension (e.g. batch=4). With batch=1,4,16, `run` measures each.",
    Topic.INPUTS,
    api_name="dims",
    repeats=True,
    bounds=SIZES,
    parse=lambda _, texts: parse_dims(texts),
)
SIGNATURE = Flag(
    "--signature",
    str,
    "NAME",
    "The signature to run, for a .tflite file with several.",
    Topic.INPUTS,
)
SEED = Flag(
    "--seed",
    int,
    "N",
    "The seed for generated inputs and for the order of turns.",
    Topic.INPUTS,
    default="0",
    bounds=(0, 2**63 - 1),
)

PRESET = Flag(
    "--preset",
    str,
    "NAME",
    "A usual preprocessing: unit, signed, pixels, inception, imagenet, caffe or mnist.",
    Topic.IMAGES,
)
MEAN = Flag(
    "--mean",
    str,
    "M[,M,M]",
    "Subtract this from pixel values of 0 to 255.",
    Topic.IMAGES,
    parse=parse_floats,
)
STD = Flag("--std", str, "S[,S,S]", "Then divide them by this.", Topic.IMAGES, parse=parse_floats)
BGR = Flag("--bgr", bool, None, "The model takes the channels as blue, green, red.", Topic.IMAGES)
CROP = Flag(
    "--crop",
    float,
    "FRACTION",
    "Keep only this central fraction of each side (e.g. 0.875).",
    Topic.IMAGES,
    bounds=(0.01, 1),
)
RESIZE = Flag(
    "--resize",
    str,
    "METHOD",
    "How to fit the model's size: stretch, crop, pad, letterbox as for YOLO, or line for text.",
    Topic.IMAGES,
    default="stretch",
    choices=("stretch", "crop", "pad", "letterbox", "line"),
)
FILTER = Flag(
    "--filter",
    str,
    "NAME",
    "The resampling filter: bilinear, bicubic, nearest, box or lanczos.",
    Topic.IMAGES,
    default="bilinear",
    choices=("bilinear", "bicubic", "nearest", "box", "lanczos"),
)

TOKENIZER = Flag(
    "--tokenizer",
    str,
    "FILE",
    "What turns text into tokens: a tokenizer.json, its folder or hf://OWNER/REPO.",
    Topic.TEXT_AND_AUDIO,
    default="the model's own",
)
TEXT_COLUMN = Flag(
    "--text-column",
    str,
    "NAME",
    "A table's column of texts, by heading or number. For pairs, name two: NAME,NAME.",
    Topic.TEXT_AND_AUDIO,
)
SAMPLE_RATE = Flag(
    "--sample-rate",
    int,
    "HZ",
    "The sample rate that the model takes. Recordings are resampled to it.",
    Topic.TEXT_AND_AUDIO,
    default="from the model",
    bounds=limits.SAMPLE_RATES,
)

EXPECT = Flag(
    "--expect", str, "[NAME=]FILE", "The correct outputs for --input.", Topic.CHECK, repeats=True
)
REFERENCE = Flag(
    "--reference",
    str,
    "MODEL",
    "Check against this model, e.g. the source of a conversion.",
    Topic.CHECK,
)
OUTPUTS = Flag(
    "--outputs",
    str,
    "NAME[,NAME...]",
    "Check only these outputs.",
    Topic.CHECK,
    repeats=True,
    parse=lambda _, texts: ",".join(texts).split(","),
)
TOLERANCE = Flag(
    "--tolerance",
    float,
    "FRACTION",
    "The error allowed, as a fraction of each output's scale.",
    Topic.CHECK,
    default="by precision",
    bounds=(0, 1e6),
)
TASK = Flag(
    "--task",
    str,
    "NAME",
    "What the outputs are: classification, detection, embedding, sequence, segmentation, "
    "keypoints, audio or none.",
    Topic.CHECK,
    default="inferred from the model",
    choices=(
        "classification",
        "detection",
        "embedding",
        "sequence",
        "segmentation",
        "keypoints",
        "audio",
        "none",
    ),
)

CONTRACT = Flag(
    "--contract",
    str,
    "FILE",
    "What the model's inputs and outputs mean: a file from `inspect --save-contract`, edited.",
    Topic.CHECK,
)

DATA = Flag(
    "--data",
    str,
    "PATH",
    "Class folders, a label list, IDX, .npz, COCO JSON, data.yaml, or images with masks.",
    Topic.DATA,
    required=True,
)
LIMIT = Flag(
    "--limit",
    int,
    "N",
    "Use only the first N samples.",
    Topic.DATA,
    bounds=(1, limits.DATA_SAMPLES),
)
IMAGES = Flag(
    "--images", str, "DIR", "The folder of a list's files, if they are not beside it.", Topic.DATA
)
LABELS = Flag(
    "--labels", str, "FILE", "The model's class names: lines, CSV, JSON or YAML.", Topic.DATA
)
LABEL_COLUMN = Flag(
    "--label-column", str, "NAME", "The list's column of labels, by heading or number.", Topic.DATA
)
LABEL_OFFSET = Flag(
    "--label-offset",
    int,
    "N",
    "Add this to each label, e.g. 1 if the model's class 0 is a background.",
    Topic.DATA,
    bounds=(-limits.DATA_SAMPLES, limits.DATA_SAMPLES),
)
LABEL_ORDER = Flag(
    "--label-order",
    str,
    "text|number",
    "Number the labels by sorting them. Keras and torchvision sort folders as text: 0, 1, 10, 2.",
    Topic.DATA,
    choices=("text", "number"),
)
RAW_TYPE = Flag(
    "--raw-type", str, "TYPE", "The element type of .bin samples (e.g. int8).", Topic.DATA
)

LAB = Flag(
    "--lab",
    str,
    "URL",
    "Run the job in this lab. The token comes from EDGEGAUGE_LAB_TOKEN.",
    Topic.LAB,
)
DEVICE_CLASS = Flag(
    "--device-class", str, "CLASS", "The kind of device, if the lab has several.", Topic.LAB
)

EXPORT = Flag(
    "--export",
    str,
    "DIR",
    "Save the fastest row with an example that runs it, and each converted or repaired model.",
    Topic.OUTPUT,
)
JSON = Flag("--json", str, "FILE|-", "Write the record as JSON. - is stdout.", Topic.OUTPUT)
CSV = Flag("--csv", str, "FILE|-", "Write the rows as CSV.", Topic.OUTPUT)
HTML = Flag("--html", str, "FILE", "Write a report that works offline.", Topic.OUTPUT)
MARKDOWN = Flag("--markdown", str, "FILE|-", "Write the report as Markdown.", Topic.OUTPUT)
MATRIX = Flag(
    "--matrix", str, "FILE|-", "Write a table of runtimes by models as CSV.", Topic.OUTPUT
)
JUNIT = Flag("--junit", str, "FILE|-", "Write JUnit XML.", Topic.OUTPUT)
DETAILS = Flag(
    "--details",
    bool,
    None,
    "Also print the percentiles, load times, routes, settings and the machine.",
    Topic.OUTPUT,
)
LABEL = Flag(
    "--label",
    str,
    "TEXT",
    "A name for this run in `report --trend` (e.g. v1.4).",
    Topic.OUTPUT,
    default="the commit of the model's repository",
)
QUIET = Flag("--quiet", bool, None, "Show no progress.", Topic.OUTPUT, short="-q")
VERBOSE = Flag(
    "--verbose",
    bool,
    None,
    "Show every command that is sent to the device, and what its workers print.",
    Topic.OUTPUT,
)
BUNDLE = Flag(
    "--bundle",
    str,
    "FILE",
    "Save the device's raw readings and logs for a bug report, without serial numbers or user "
    "names.",
    Topic.OUTPUT,
)
