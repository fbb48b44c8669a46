"""Any record on a page."""

from edgegauge.record.schema import Evaluation, Import, Micro, Profiling, Record, Tuning, Validation
from edgegauge.report.accuracy import write_evaluation, write_validation
from edgegauge.report.fit import write_fits
from edgegauge.report.imported import write_import
from edgegauge.report.operators import write_profiles
from edgegauge.report.ranking import write_record
from edgegauge.report.text import Page
from edgegauge.report.tuning import write_tuning


def write_any(page: Page, record: Record) -> None:
    match record:
        case Import():
            write_import(page, record)
        case Profiling():
            write_record(page, record, write_profiles)
        case Micro():
            write_record(page, record, write_fits)
        case Tuning():
            write_tuning(page, record)
        case Evaluation():
            write_evaluation(page, record)
        case Validation():
            write_validation(page, record)
        case _:
            write_record(page, record)
