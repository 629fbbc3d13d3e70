"""Load the first frame of a DICOM file."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import numpy as np

from classrep.errors import ImageError
from classrep.extras import require_extra
from classrep.images.depth import Samples, samples_of
from classrep.images.limits import admit

if TYPE_CHECKING:
    from pydicom import Dataset

_LOSSLESS_JPEG = ("1.2.840.10008.1.2.4.57", "1.2.840.10008.1.2.4.70")
_JPEG_LS = ("1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.4.81")


def header_of(data: bytes) -> Dataset:
    require_extra("dicom", "reading DICOM", error=ImageError)
    import pydicom

    header = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True)
    if "Rows" not in header or "Columns" not in header:
        raise ImageError("it is a DICOM file that holds no picture, such as a report or an index")
    return header


def load_dicom(data: bytes) -> Samples:
    """Show the picture through the file's own window if it has one. Otherwise give its values, in their real units."""
    header = header_of(data)
    admit(header.Columns, header.Rows, bytes_a_pixel=32)
    from pydicom import dcmread, pixels

    dataset = dcmread(io.BytesIO(data))
    stored = _first_frame(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = pixels.apply_color_lut(stored, dataset)
    if stored.ndim == 3:
        return samples_of(stored)
    values = pixels.apply_modality_lut(stored, dataset)
    if (window := _window(dataset)) is not None:
        centre, width = window
        values = (((values - (centre - 0.5)) / max(width - 1, 1e-6) + 0.5).clip(0, 1) * 255).round().astype(np.uint8)
    elif values.dtype.kind == "f" and stored.dtype.kind != "f" and np.array_equal(values, values.round()):
        values = values.astype(stored.dtype if np.array_equal(values, stored) else np.int32)
    padding = dataset.get("PixelPaddingValue")
    return Samples(
        values[..., None],
        colours=1,
        white_is_zero=dataset.PhotometricInterpretation == "MONOCHROME1",
        no_data=float(pixels.apply_modality_lut(np.array([padding]), dataset)[0]) if isinstance(padding, int) else None,
    )


def _window(dataset: Dataset) -> tuple[float, float] | None:
    centre, width = dataset.get("WindowCenter"), dataset.get("WindowWidth")
    if centre is None or width is None:
        return None
    return float(np.ravel(centre)[0]), float(np.ravel(width)[0])


def _first_frame(dataset: Dataset) -> np.ndarray:
    from pydicom import encaps, pixels

    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in (*_LOSSLESS_JPEG, *_JPEG_LS):
        # pydicom would ask for more packages, and imagecodecs is already here.
        import imagecodecs

        frame = encaps.get_frame(dataset.PixelData, 0, number_of_frames=int(dataset.get("NumberOfFrames") or 1))
        stored = imagecodecs.jpegls_decode(frame) if syntax in _JPEG_LS else imagecodecs.jpeg8_decode(frame)
        if not dataset.PixelRepresentation:
            return stored
        unused = 8 * stored.itemsize - dataset.BitsStored
        return (stored << unused).view(f"i{stored.itemsize}") >> unused
    try:
        return pixels.pixel_array(dataset, index=0)
    except (NotImplementedError, RuntimeError) as error:
        raise ImageError(f"the DICOM file's encoding, {syntax.name}, isn't read; export it uncompressed") from error
