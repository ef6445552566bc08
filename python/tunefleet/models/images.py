"""A network's input from photographs, folders of them, `.npy` files or arrays."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from tunefleet.errors import UsageError
from tunefleet.extras import require
from tunefleet.models.graph import Array, Shape

Item = str | os.PathLike[str] | Array
Data = Item | Sequence[Item]

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class Preprocessing:
    """How a photograph becomes an input. The defaults are those of ImageNet models.

    The middle of it is taken, `crop` of the largest part that has the input's proportions. Its red,
    green and blue, from 0 to 1, become (value - mean) / std.
    """

    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    crop: float = 0.875

    def __post_init__(self) -> None:
        if not {len(self.mean), len(self.std)} <= {1, 3}:
            raise UsageError("mean and std each take one number, or three for red, green and blue")
        if not (np.isfinite([*self.mean, *self.std]).all() and all(self.std)):
            raise UsageError("mean and std must be finite, and std may not be 0")
        if not 0 < self.crop <= 1:
            raise UsageError(f"crop is {self.crop}; it must be above 0 and at most 1")

    def apply(self, image: Any, shape: Shape) -> Array:
        """One sample of `shape`, which has its channels first or last, from a Pillow image."""
        channels_first = _channels_first(shape)
        channels, height, width = shape if channels_first else (shape[2], *shape[:2])
        if image.mode.startswith("I"):  # Pillow's conversion clips 16 bits, and does not scale.
            image = image.point(lambda value: value / 257)
        image = image.convert("RGB" if channels == 3 else "L")
        zoom = min(image.width / width, image.height / height) * self.crop
        left, top = (
            max(image.width - width * zoom, 0) / 2,
            max(image.height - height * zoom, 0) / 2,
        )
        box = (left, top, image.width - left, image.height - top)
        image = image.resize((width, height), require("PIL.Image", "onnx").BICUBIC, box)
        pixels = np.asarray(image, np.float32).reshape(height, width, channels) / 255
        mean, std = (np.mean(v) if channels == 1 else np.array(v) for v in (self.mean, self.std))
        pixels = ((pixels - mean) / std).astype(np.float32)
        return np.asarray(pixels.transpose(2, 0, 1) if channels_first else pixels)


class Samples:
    """Samples of `shape`, which are read as they are needed. Arrays are taken as they are.

    Every file's header is checked at once.
    """

    def __init__(self, data: Data, shape: Shape, preprocessing: Preprocessing) -> None:
        self._items, self._shape, self._preprocessing = list(_items(data)), shape, preprocessing
        self.names: list[str] = []
        for item in self._items:
            if isinstance(item, Path) and _is_image(item):
                _channels_first(shape)
                with _opened(item):
                    self.names.append(str(item))
            else:
                self.names += [f"{_name(item)}[{n}]" for n in range(len(_array(item, shape)))]
        if not self.names:
            raise UsageError(
                "there is no input: give photographs, a folder of them, or a .npy file"
            )

    def __iter__(self) -> Iterator[Array]:
        for item in self._items:
            if isinstance(item, Path) and _is_image(item):
                with _opened(item) as image:
                    upright = require("PIL.ImageOps", "onnx").exif_transpose(image)
                yield self._preprocessing.apply(upright, self._shape)
            else:
                yield from (_finite(sample, item) for sample in _array(item, self._shape))

    def batches(self, size: int) -> Iterator[Array]:
        """The last is filled up with the first samples again."""
        endless = chain.from_iterable(repeat(self))
        for _ in range(math.ceil(len(self.names) / size)):
            yield np.array(list(islice(endless, size)), order="C")


def _items(data: Data) -> Iterator[Path | Array]:
    for item in data if isinstance(data, list | tuple) else [data]:
        if not isinstance(item, str | os.PathLike):
            yield np.asarray(item)
        elif (path := Path(item)).is_dir():
            visible = (file for file in path.iterdir() if not file.name.startswith("."))
            files = sorted(f for f in visible if f.suffix.lower() in (*_SUFFIXES, ".npy"))
            if not files:
                raise UsageError(f"the folder {path} holds no images and no .npy files")
            yield from files
        elif path.is_file():
            yield path
        else:
            raise UsageError(f"there is no file or folder at {path}")


def _is_image(path: Path) -> bool:
    return path.suffix.lower() != ".npy"


def _name(item: Path | Array) -> str:
    return str(item) if isinstance(item, Path) else "the array"


def _channels_first(shape: Shape) -> bool:
    if len(shape) != 3 or not {shape[0], shape[2]} & {1, 3}:
        raise UsageError(f"the model takes samples of shape {shape}, not images; give a .npy")
    return shape[0] in (1, 3)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    pillow = require("PIL.Image", "onnx")
    try:
        with pillow.open(path) as image:
            if image.mode == "F" or (image.mode, image.format) == ("I", "TIFF"):
                raise ValueError("its pixels have no known range; give them normalised, as .npy")
            yield image
    except Exception as error:  # Each format's decoder has its own.
        raise UsageError(f"cannot read {path} as an image: {error}") from None


def _mapped(path: Path) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except Exception as error:  # A damaged header can raise almost anything.
        raise UsageError(
            f"cannot read {path} as an array from numpy.save; is it whole? ({error})"
        ) from None


def _array(item: Path | Array, shape: Shape) -> Array:
    """With the samples along its first axis."""
    array, name = _mapped(item) if isinstance(item, Path) else item, _name(item)
    if shape not in (array.shape, array.shape[1:]):
        wanted = ", ".join(map(str, ("N", *shape)))
        moved = sorted(array.shape[-3:]) == sorted(shape) and len(shape) == 3
        raise UsageError(
            f"{name} has the shape {array.shape}, and the model takes ({wanted})"
            + ("; transpose it" if moved else "")
        )
    if array.dtype.kind != "f":
        raise UsageError(
            f"{name} holds {array.dtype}; an array must be floating-point, and normalised already"
        )
    return array[None] if array.shape == shape else array


def _finite(sample: Array, source: Path | Array) -> Array:
    with np.errstate(over="ignore"):
        sample = sample.astype(np.float32, copy=False)
    if not np.isfinite(sample).all():
        raise UsageError(f"{_name(source)} holds NaN or infinity")
    return sample
