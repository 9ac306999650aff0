"""What the scripts that draw figures share."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

IMAGES = Path(__file__).resolve().parent / "images"


def arguments(description, runs):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs, help="seeds for each case")
    parser.add_argument("--images", type=Path, default=IMAGES, help="where the plot goes")
    return parser.parse_args()


def panels(columns, rows=1):
    figure = Figure(figsize=(max(3.7 * columns, 5), 3.1 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def save(figure, folder, name):
    figure.savefig(folder / f"{name}.png", dpi=75)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|")
