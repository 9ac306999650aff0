"""BLACS, with the box ticked that sends shots to lyse."""

import runpy

from blacs.analysis_submission import AnalysisSubmission

_restore = AnalysisSubmission.restore_save_data
AnalysisSubmission.restore_save_data = lambda box, _: _restore(
    box, {"server": "127.0.0.1", "send_to_server": True}
)
runpy.run_module("blacs", run_name="__main__", alter_sys=True)
