"""The flags of `edgegauge export`."""

from edgegauge.flags.commands import A_RECORD
from edgegauge.flags.flag import Flag, Topic

TO = Flag("--to", str, "DIR", "Write the row's folder into this one.", Topic.OUTPUT, required=True)
EXPORT = (
    Flag("record", str, "RECORD", A_RECORD, required=True),
    Flag(
        "--row",
        str,
        "ID",
        "The row's id, or its name in the table (e.g. litert:builtin).",
        Topic.CANDIDATES,
        default="the recommended or fastest one",
    ),
    TO,
)
