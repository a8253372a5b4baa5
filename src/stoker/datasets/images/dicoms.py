"""DICOM, as a scanner measured it: light is high, and values are in the modality's unit, such as Hounsfield's."""

import warnings
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from stoker.datasets.images.pictures import (
    Picture,
    UnreadableImage,
    from_samples,
    pick_channels,
    pick_page,
    require_pixels,
)

# X-ray detectors have no unit, and each uses all the bits that it has.
_RADIOGRAPHS = ("CR", "DX", "MG", "RF", "XA")
_LOSSLESS_AND_DEEP_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)

# Few files follow the standard to the letter, and these complaints name none.
warnings.filterwarnings("ignore", module="pydicom")


def dicom_sides(stream: BinaryIO) -> tuple[int, int]:
    return _sides(dcmread(stream, stop_before_pixels=True, force=True))


def read_dicom(stream: BinaryIO, page: int | None, channel: tuple[int, ...] | None) -> Picture:
    file = dcmread(stream, force=True)
    require_pixels(*_sides(file))
    frame = pick_page(int(file.get("NumberOfFrames") or 1), page)
    if "TransferSyntaxUID" not in file.file_meta:
        is_implicit, is_little = file.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    try:
        samples = pixel_array(file, index=frame)
    except NotImplementedError:
        raise UnreadableImage(f"is DICOM in {file.file_meta.TransferSyntaxUID.name}, which is not read") from None
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        samples = apply_color_lut(samples, file)[..., :3]
        samples = (samples >> 8).astype(np.uint8) if samples.max() > 255 else samples.astype(np.uint8)
    if samples.ndim == 3:
        picture = from_samples(samples[..., pick_channels(3, channel)] if channel else samples)
    else:
        picture = from_samples(_measured(file, frame, samples)[..., None])
    return picture._replace(patient=str(file.get("PatientID") or "").strip() or None)


def _sides(file: Dataset) -> tuple[int, int]:
    if "Rows" not in file:
        raise UnreadableImage("is a DICOM file that holds no image")
    return file.Columns, file.Rows


def _measured(file: Dataset, frame: int, stored: NDArray[Any]) -> NDArray[Any]:
    bits, values = file.get("BitsStored", 32), stored
    if file.PhotometricInterpretation == "MONOCHROME1":
        values = 2**bits - 1 - stored if stored.dtype.kind == "u" else -1 - stored
    rescaled = apply_modality_lut(values, _rescaling(file, frame))
    if not np.array_equal(rescaled, values):
        values = rescaled
    elif bits <= 8 and stored.dtype.kind == "u":
        return np.asarray(values * (255 // (2**bits - 1)), np.uint8)
    elif file.get("Modality") in _RADIOGRAPHS and bits <= 16:
        values = values * 2.0 ** (16 - bits)
    if not isinstance(padding := file.get("PixelPaddingValue"), int):
        return values
    # Some writers give a signed value as unsigned.
    ends = np.array([padding, file.get("PixelPaddingRangeLimit", padding)]).astype(stored.dtype)
    return np.where((ends.min() <= stored) & (stored <= ends.max()), np.nan, values)


def _rescaling(file: Dataset, frame: int) -> Dataset:
    """A file of several frames may have a slope and an intercept for each."""
    for name, place in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if (groups := file.get(name)) and (found := groups[place].get("PixelValueTransformationSequence")):
            transformation: Dataset = found[0]
            return transformation
    return file


def is_available(syntax: str) -> bool:
    """With `decode_frame`, a plugin for pydicom, which has no decoder of its own for what hospitals use most."""
    return True


def decode_frame(frame: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in _JPEG_LS:
        samples = imagecodecs.jpegls_decode(frame)
    else:
        # The file's own tags say which colour space it is, and pydicom converts it.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        samples = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    runner.set_option("planar_configuration", 0)
    return samples.tobytes()


for _syntax in (*_LOSSLESS_AND_DEEP_JPEG, *_JPEG_LS):
    get_decoder(_syntax).add_plugin("imagecodecs", (__name__, "decode_frame"))
