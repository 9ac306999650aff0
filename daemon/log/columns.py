"""Reads one group of a log's datasets, and names the damage that it meets."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.log.layout import (
    shapes_path,
)


class LogError(InputError):
    """The file is missing, damaged, foreign or too new."""


@contextmanager
def naming_damage(path: Path | str, part: str = "") -> Iterator[None]:
    """For what h5py and the decoders raise, in a file that is damaged."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OSError, IndexError, RuntimeError) as error:
        what = f"damaged at {part}" if part else "truncated or damaged"
        raise LogError(f"{path} is {what}: {error}") from None


class Columns(Mapping[str, NDArray[Any]]):
    """The datasets of one group, each read when it is asked for. Text comes as `str`."""

    def __init__(self, group: h5py.Group | None, names: list[str], rows: int) -> None:
        self._group: Any = group
        self._names, self._rows = names, rows

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def read(self, name: str, first: int = 0, end: int | None = None) -> NDArray[Any]:
        """Only some rows, which matters for long traces."""
        end = self._rows if end is None else min(end, self._rows)
        dataset = self._dataset(name)
        with naming_damage(dataset.file.filename, dataset.name):
            dataset.refresh()
            block: NDArray[Any] = dataset[min(first, end) : end]
            return np.strings.decode(block, "utf-8") if block.dtype.kind == "S" else block

    def units(self, name: str) -> str:
        return str(self._dataset(name).attrs["units"].decode())

    def is_array(self, name: str) -> bool:
        """Whether each row is a waveform, a trace or an image."""
        return bool(self._dataset(name).ndim > 1)

    def is_image(self, name: str) -> bool:
        return bool(self._dataset(name).ndim > 2)

    def image(self, name: str, row: int) -> NDArray[Any] | None:
        """One shot's image without its padding, or None if that shot has none."""
        shapes = self._group.file[shapes_path(self._dataset(name).name)]
        shapes.refresh()
        if np.isnan(shape := shapes[row := range(self._rows)[row]]).any():
            return None
        padded: NDArray[Any] = self.read(name, row, row + 1)[0]
        return padded[tuple(slice(int(size)) for size in shape)]

    def as_given(self, name: str, first: int, end: int) -> list[Any]:
        """Some rows' values without their padding, and None where a shot has none."""
        if self.is_image(name):
            return [self.image(name, row) for row in range(self._rows)[first:end]]
        if (block := self.read(name, first, end)).dtype.kind != "f":
            return [None if value == "" else value for value in block.tolist()]
        given = block.view(np.int64) != self._padding
        if block.ndim == 1:
            return [x if ok else None for x, ok in zip(block.tolist(), given.tolist(), strict=True)]
        lengths = np.where(given.any(axis=1), given.shape[1] - given[:, ::-1].argmax(axis=1), 0)
        return [
            row[:length] if length else None for row, length in zip(block, lengths, strict=True)
        ]

    @cached_property
    def _padding(self) -> np.int64:
        return np.float64(self._group.file.attrs.get("padding", math.nan)).view(np.int64)

    def _dataset(self, name: str) -> h5py.Dataset:
        if name not in self._names:
            raise KeyError(f"the log has no {name!r}; {suggest(name, self._names)}")
        with naming_damage(self._group.file.filename, name):
            return self._group[name]
