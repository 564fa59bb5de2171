"""What marks a report's two files as ours. Unlike the report's own code, it is quick to import."""

from pathlib import Path

from ..common.files import check_may_write, mentions_early
from . import summary
from .tables import table_signature

IS_OUR_PAGE = mentions_early(b": grape-moce report</title>")
_LEADING_CSV_MEASURES = ("dsg", "dsg_independent", "fraction", "full_mark", "grade")
# Programs read these columns by position, so new columns go at the end.
CSV_HEADER = [
    *("run", "number", "prompt", "seed"),
    *(f"{stage}_{measure}" for stage in summary.STAGES for measure in _LEADING_CSV_MEASURES),
    *("seconds", "error", "before_soft_tifa", "after_soft_tifa", "picture"),
    *("better", "same", "worse", "changed", "copy"),
]


def check_report_is_ours(page: Path) -> None:
    """Raises if writing the page, or the table beside it, would overwrite the user's work."""
    check_may_write(page, IS_OUR_PAGE)
    check_may_write(page.with_suffix(".csv"), table_signature(CSV_HEADER))
