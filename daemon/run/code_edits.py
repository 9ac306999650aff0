"""Keeps the user's code in a run's header, and the costs of two versions of it apart."""

import ast
from dataclasses import replace

from shotloop.daemon.core.records import Code
from shotloop.daemon.run.run import Run


def note_code(run: Run, files: dict[str, str], first: int) -> None:
    """`files` are what the apparatus has loaded, for the shots from `first` on."""
    state, versions = run.state, run.state.header.code
    before = versions[-1].files if versions else {}
    if files == before:
        return
    kept = [code for code in versions if code.first_shot < first]
    run.record(replace(state.header, code=[*kept, Code(first, files)]))
    edited = [name for name in files.keys() & before if not _same(files[name], before[name])]
    if edited and kept and state.stats.rows:
        span = kept[0].first_shot, first - 1
        message = (
            f"{', '.join(sorted(edited))} was edited, so the shots so far are discarded; if their "
            f"costs still hold, `shotloop discard {span[0]} {span[1]} --undo` gives them back"
        )
        run.emit_event("code", message, files=sorted(edited))
        run.discard(*span, misled=True)
        run.health.start_over()


def _same(text: str, other: str) -> bool:
    """But for comments and layout."""
    try:
        return text == other or ast.dump(ast.parse(text)) == ast.dump(ast.parse(other))
    except (SyntaxError, ValueError, RecursionError):
        return False
