"""The stated limits. docs/models.md lists them for users."""

MIB = 2**20
GIB = 2**30

# Weights included. Protobuf and FlatBuffers stop at 2 GiB; the rest lies in external data.
MODEL_BYTES = 16 * GIB
# One input tensor. A batch of 64 float images of 1024 x 1024 is 768 MiB.
TENSOR_BYTES = 1 * GIB
# All the samples that a worker holds. Fewer samples are used when they would exceed this.
SAMPLE_SET_BYTES = 256 * MIB
# The outputs of one call.
OUTPUT_BYTES = 2 * GIB
# The worker, the supervisor and the controller together hold up to this many copies of them.
OUTPUT_COPIES = 8
# One candidate's outputs for all samples, which are kept on disk. Beyond it, fewer are checked.
OUTPUT_SET_BYTES = 2 * GIB
# Cached reference outputs: those of one model, and all of them.
REFERENCE_ENTRY_BYTES, REFERENCE_CACHE_BYTES = 32 * MIB, 512 * MIB
# Samples taken from a folder. They are there to check outputs, not to measure accuracy.
USER_SAMPLES = 64
# Numbers as text are parsed in memory.
TEXT_FILE_BYTES = 32 * MIB
SAMPLE_RATES = (1000, 384_000)
# One recording is in memory whole: 69 minutes at 16 kHz, and 23 at 48 kHz.
RECORDING_SAMPLES = 2**26
# A stream's frames, and the time that the reference may take for them unless --time is longer.
STREAM_FRAMES, STREAM_SECONDS = 4096, 30.0
# The tokens of one text, and the file of a tokenizer.
TEXT_TOKENS, TOKENIZER_BYTES = 8192, 128 * MIB
# The columns of a JSON Lines file.
JSON_KEYS = 10_000
# Labelled samples in a data set, and the label list or COCO file that names them.
DATA_SAMPLES = 2_000_000
LABEL_FILE_BYTES = 512 * MIB
# The values in a capture. Past it, a call keeps its shapes and its time.
CAPTURE_BYTES = 4 * GIB
# One pass of a replay: the calls of one model, the values of all, and the time that the program
# took for them unless --time says otherwise. Past these, a sample of the calls stands for all.
REPLAY_CALLS, REPLAY_BYTES, REPLAY_SECONDS = 4096, 512 * MIB, 5.0
# Rules and suites.
TOML_BYTES = 1 * MIB
# The shared libraries in one archive.
LIBRARY_BYTES = 4 * GIB
THREADS = 256
# A language model's prompt or reply, and the depths in one run.
TOKENS, PROMPTS = 2**20, 16
CALLS_A_SECOND = 10_000.0
RUNS = 1_000_000

BUDGET_SECONDS = 86_400.0
CALL_SECONDS = 60.0
# A long prompt on a small board takes minutes.
PREFILL_SECONDS = 300.0
COOLING_SECONDS = 180.0
READ_SECONDS = 300.0
CONVERT_SECONDS = 1800.0

# A lab's defaults.
LAB_PORT = 8470
LAB_JOB_SECONDS, LAB_JOB_BYTES = 3600.0, 4 * GIB
LAB_CONTROL_SECONDS, LAB_DRIFT = 900.0, 0.25
LAB_UPLOAD_BYTES, LAB_STORED_BYTES = 256 * MIB, 10 * GIB
LAB_PATIENCE_SECONDS = 15.0

OUT_OF_MEMORY = (
    "edgegauge ran out of memory. Use a smaller --shape or fewer --input samples, close other "
    "programs, or raise the memory limit (ulimit -v)."
)


def describe_bytes(count: float) -> str:
    for unit, size in (("GiB", GIB), ("MiB", MIB), ("KiB", 1024)):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} bytes"
