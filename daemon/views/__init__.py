"""What people look at: the report, the dashboard, and the same figures for a notebook."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shotloop.daemon.views.report.document import Report

__all__ = ["Report"]


def __getattr__(name: str) -> Any:
    """The dashboard's server lives in this package too, and has no use for the model."""
    if name != "Report":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shotloop.daemon.views.report.document import Report

    return Report
