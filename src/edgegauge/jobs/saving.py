"""Keeps every record in the user's data folder."""

from edgegauge.envs.folders import records_folder
from edgegauge.record.files import save_new
from edgegauge.record.schema import Record


def save_record(record: Record) -> None:
    """A folder that cannot be written raises nothing: the result must still reach the user."""
    try:
        save_new(record, records_folder())
    except OSError as error:
        record.path = None
        record.warnings.append(
            f"the record could not be saved in {records_folder()}: {error.strerror}. "
            "Set EDGEGAUGE_DATA_DIR to a writable folder."
        )
