"""Keeps the manual's figures equal to what the benchmarks last printed.

    python benchmarks/figures.py             write the stored results into the pages
    python benchmarks/figures.py dead_time   first measure again each command that has this text
    python benchmarks/figures.py python      ... which is all of them, and takes hours

A page asks for a figure with two lines:

    <!-- figures: python benchmarks/dead_time.py -->
    <!-- end -->

The command runs in a shell at the top of the repository, and `python` is this Python. What it
prints is Markdown, which goes between the two lines; progress belongs on stderr. A command that
prints several tables can fill several places: end it with ` #2` for its second paragraph alone.
"""

import argparse
import datetime
import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PLACE = re.compile(
    r"^(?P<mark><!-- figures: (?P<command>[^\n]+?)(?: #(?P<paragraph>\d+))? -->\n)"
    r"(?:(?!<!-- figures: ).)*?^<!-- end -->$",
    re.MULTILINE | re.DOTALL,
)


def print_table(header, rows):
    """One paragraph of Markdown. Each row is printed as soon as it is made."""
    print("|", " | ".join(header), "|\n" + "| --- " * len(header) + "|")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)
    print()


def pages(root):
    return sorted([*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("benchmarks/**/*.md")])


def commands(root):
    places = (place for page in pages(root) for place in PLACE.finditer(page.read_text()))
    return list(dict.fromkeys(place["command"] for place in places))


def result_file(root, command):
    words = re.findall(r"\w+", re.sub(r"\bpython |\bbenchmarks/|\.py\b", "", command))
    return root / "benchmarks/results" / f"{'-'.join(words)[:150]}.json"


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = processor[1] if processor else platform.machine()
    return f"{os.cpu_count()} cores of {name}, Python {platform.python_version()}"


def measure(root, command):
    """Run the command, and store what it prints. One that fails leaves the old result."""
    print("$", command, flush=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment, began = os.environ | {"PATH": path}, time.monotonic()
    output = subprocess.check_output(command, shell=True, cwd=root, env=environment, text=True)
    print(output, flush=True)
    result = {
        "command": command,
        "date": datetime.date.today().isoformat(),
        "machine": machine(),
        "seconds": round(time.monotonic() - began),
        "load": round(os.getloadavg()[0], 1),
        "output": output.strip().splitlines(),
    }
    (file := result_file(root, command)).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n")


def filled(root, text):
    """The page with each stored result in its place."""

    def fill(place):
        file, shown = result_file(root, place["command"]), "Not measured yet."
        result = json.loads(file.read_text()) if file.exists() else {}
        if result.get("command") == place["command"]:
            shown = "\n".join(result["output"])
            if place["paragraph"]:
                shown = re.split(r"\n\n+", shown)[int(place["paragraph"]) - 1]
            shown += "\n\n<sub>`{command}`, {date}, {machine}</sub>".format_map(result)
        return f"{place['mark']}{shown}\n<!-- end -->"

    return PLACE.sub(fill, text)


def write(root):
    for page in pages(root):
        if (text := filled(root, page.read_text())) != page.read_text():
            page.write_text(text)
            print("wrote", page.relative_to(root))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("texts", nargs="*", metavar="TEXT")
    texts, known, failed = parser.parse_args().texts, commands(ROOT), []
    for text in texts:
        if not any(text in command for command in known):
            parser.error("\n  ".join([f"no page has a command with {text!r}. They have:", *known]))
    for command in known:
        if any(text in command for text in texts):
            try:
                measure(ROOT, command)
            except subprocess.CalledProcessError as error:
                failed.append(f"{error.output}{error}")
    write(ROOT)
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
