"""The flags that set a limit on a row's latency, size, memory or accuracy."""

from edgegauge.flags.flag import Flag, Topic

MAX_LATENCY = Flag(
    "--max-latency",
    str,
    "LATENCY",
    "The longest that a call may take (e.g. 20ms). Its whole 95% interval must be within that.",
    Topic.GOAL,
)
MAX_SIZE = Flag(
    "--max-size", str, "SIZE", "The largest that the model's file may be (e.g. 70MB).", Topic.GOAL
)
MAX_MEMORY = Flag(
    "--max-memory", str, "SIZE", "The most memory that the model may use (e.g. 64MB).", Topic.GOAL
)
MAX_ACCURACY_DROP = Flag(
    "--max-accuracy-drop",
    float,
    "POINTS",
    "The percentage points of accuracy that may be lost. Its whole interval must be within that.",
    Topic.GOAL,
    default="1, for the estimate",
    bounds=(0, 100),
)
# Those that need no labelled data.
MEASURED = (MAX_LATENCY, MAX_SIZE, MAX_MEMORY)
