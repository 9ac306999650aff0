"""A shot's stored images as figures, binned for drawing."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from shotloop.daemon.log.reader import Log
from shotloop.daemon.views.common.theme import Array, Figure, axis, figure, text, titled

MOST_IMAGES = 8
MOST_FRAMES = 4  # of a stack, such as an absorption image's atoms, light and dark
MOST_PIXELS = 256  # along each side
MOST_COMPARED, COMPARED_PIXELS = 4, 128  # fewer, since a report holds them all


def compared_images(log: Log, rows: dict[str, int]) -> dict[str, Figure]:
    """The rows' images, named "LABEL/SIDE". Those of one label share a colour scale."""
    labelled: dict[str, dict[str, Figure]] = {}
    for side, row in rows.items():
        number = log.shots.read("number", row, row + 1)[0]
        for label, drawn in islice(image_figures(log, row, COMPARED_PIXELS), MOST_COMPARED):
            drawn["layout"]["xaxis"]["title"]["text"] = f"{side} (shot {number})"
            labelled.setdefault(label, {})[f"{label}/{side}"] = drawn
    for group in labelled.values():
        traces = [drawn["data"][0] for drawn in group.values()]
        levels = np.concatenate([trace["z"].ravel() for trace in traces])
        if len(levels := levels[np.isfinite(levels)]):
            for trace in traces:
                trace.update(zmin=float(levels.min()), zmax=float(levels.max()))
    return {name: drawn for group in labelled.values() for name, drawn in group.items()}


def image_figures(log: Log, row: int, pixels: int = MOST_PIXELS) -> Iterator[tuple[str, Figure]]:
    for name in list(filter(log.readings.is_image, log.readings))[:MOST_IMAGES]:
        if (image := log.readings.image(name, row)) is None or not image.size:
            continue
        if image.ndim == 3 and image.shape[-1] in (3, 4) and image.shape[0] > MOST_FRAMES:
            image = image[..., :3].mean(axis=-1)  # colour, shown as brightness
        frames = image.reshape(-1, *image.shape[-2:])
        for index, frame in enumerate(frames[:MOST_FRAMES]):
            label = f"{name}[{index}]" if len(frames) > 1 else name
            yield label, _heatmap(frame, titled(label, log.readings.units(name)), pixels)


def _heatmap(frame: Array, title: str, pixels: int) -> Figure:
    down, across = (-(-side // pixels) for side in frame.shape)
    height, width = frame.shape[0] // down, frame.shape[1] // across
    blocks = frame[: height * down, : width * across].reshape(height, down, width, across)
    trace = {
        "type": "heatmap",
        "z": blocks.mean(axis=(1, 3), dtype=float),
        "x0": (across - 1) / 2,
        "dx": across,
        "y0": (down - 1) / 2,
        "dy": down,
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": text(title), "side": "right"}, "thickness": 10},
        "hovertemplate": "%{x}, %{y}: %{z:.4~g}<extra></extra>",
    }
    plain = {"showgrid": False, "constrain": "domain"}
    up = axis("row", autorange="reversed", scaleanchor="x", **plain)
    return figure([trace], axis("column", **plain), up)
