"""Keeps the user's code in a run's header, and the costs of two versions of it apart."""

import ast
from dataclasses import replace

from shotloop.daemon.core.records import Code
from shotloop.daemon.run.run import Run


def note_code(run: Run, files: dict[str, str]) -> None:
    """`files` are what the apparatus has loaded, for the shots from now on."""
    state, versions = run.state, run.state.header.code
    before = versions[-1].files if versions else {}
    if files == before:
        return
    first = run.persistent.next_shot
    kept = [code for code in versions if code.first_shot < first]
    run.record(replace(state.header, code=[*kept, Code(first, files)]))
    edited = [name for name in files.keys() & before if not _same(files[name], before[name])]
    if edited and kept:
        names = ", ".join(sorted(edited))
        message = f"{names} was edited, so the model forgets the shots so far; the log keeps them"
        run.emit_event("code", message, files=sorted(edited))
        run.discard(kept[0].first_shot, first - 1, misled=True)
        run.health.start_over()


def _same(text: str, other: str) -> bool:
    """But for comments and layout."""
    try:
        return text == other or ast.dump(ast.parse(text)) == ast.dump(ast.parse(other))
    except (SyntaxError, ValueError, RecursionError):
        return False
