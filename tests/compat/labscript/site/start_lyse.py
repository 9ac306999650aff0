"""lyse, with its output box copied to a file, and its buttons pressed by lines on stdin."""

import runpy
import sys
import threading
import time
from pathlib import Path

from qtutils import inmain
from qtutils.outputbox import OutputBox

_copy = Path("output_box.txt").open("w")  # noqa: SIM115
_add_text = OutputBox._add_text


def add_text(box):
    if waiting := box._text_queue.queue:
        print(waiting[0][0], end="", file=_copy, flush=True)
    _add_text(box)


def press(button):
    app = sys.modules["__main__"].app
    shots = app.filebox.shots_model
    shots._view.selectAll()
    if button == "analyse all again":
        app.filebox.on_mark_selection_not_done_clicked()
    elif button == "remove all shots":
        shots.remove_selection(confirm=False)
    elif button == "unpause":
        app.filebox.ui.pushButton_analysis_running.setChecked(False)
    else:
        app.load_configuration(button, restore_window_geometry=False)


def listen():
    for line in sys.stdin:
        # lyse shows a routine's error a moment before it pauses.
        while line == "unpause\n" and not sys.modules["__main__"].app.filebox.analysis_paused:
            time.sleep(0.01)
        inmain(press, line.strip())
        print(f"pressed {line}", end="", file=_copy, flush=True)


OutputBox._add_text = add_text
threading.Thread(target=listen, daemon=True).start()
runpy.run_module("lyse", run_name="__main__", alter_sys=True)
