import io
import shutil

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from stoker.datasets.images.pixels import Preparation, UnreadableImage
from stoker.datasets.sources.walk import find_images
from tests.datasets.samples import noise, noted, pixels_of, splits_of, write

COUNTS = noise("scan", (32, 32), 0, 4096, np.uint16)
CODECS = {
    uid.JPEGLosslessSV1: lambda counts: imagecodecs.jpeg8_encode(counts, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda counts: imagecodecs.jpeg2k_encode(counts, codecformat="j2k", bitspersample=12),
}


def dicom(samples, shown="MONOCHROME2", bits=12, syntax=uid.ExplicitVRLittleEndian, bare=False, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID = uid.SecondaryCaptureImageStorage
    file.set_pixel_data(samples, shown, bits)
    file.update(tags)
    if syntax == uid.RLELossless:
        file.compress(syntax)
    elif syntax in CODECS:
        file.PixelData = encapsulate([CODECS[syntax](samples)])
    file.file_meta.TransferSyntaxUID = syntax
    if bare:
        del file.file_meta
    file.save_as(content := io.BytesIO(), enforce_file_format=not bare, **{"implicit_vr": True} if bare else {})
    return content.getvalue()


def prepare(content, channels=1, **options):
    return Preparation(32, channels, **{"grey_range": (0, 4095)} | options).prepare(content).squeeze()


@pytest.mark.parametrize(
    "content",
    [
        dicom(COUNTS),
        dicom(COUNTS, bare=True),
        dicom(4095 - COUNTS, "MONOCHROME1"),
        dicom(COUNTS * 2 + 100, bits=16, RescaleSlope=0.5, RescaleIntercept=-50),
        dicom(COUNTS.astype(np.int16) - 2048, RescaleSlope=1, RescaleIntercept=2048),
        *(dicom(COUNTS, syntax=syntax) for syntax in (uid.RLELossless, *CODECS)),
    ],
    ids=["plain", "bare", "inverted", "rescaled", "signed", "RLE", "lossless JPEG", "JPEG-LS", "JPEG 2000"],
)
def test_however_it_is_stored_it_gives_what_was_measured(content):
    assert np.array_equal(prepare(content), np.rint(COUNTS / 4095 * 255))
    with pytest.raises(UnreadableImage):
        prepare(content[:700])


def test_colour_and_8_bits_are_taken_as_they_are():
    colours = noise(0, (32, 32, 3))
    assert np.array_equal(prepare(dicom(colours, "RGB", 8), 3), colours)
    assert np.array_equal(prepare(dicom(colours[..., 0].copy(), "MONOCHROME1", 8)), 255 - colours[..., 0])


def test_radiographs_of_different_depths_look_alike():
    pair = [prepare(dicom(COUNTS << more, bits=12 + more, Modality="DX"), grey_range=None) for more in (0, 2)]
    assert np.array_equal(*pair)


def test_a_frame_must_be_chosen():
    content = dicom(np.stack([COUNTS // 2, COUNTS]))
    with pytest.raises(UnreadableImage, match=r"has 2 pages\. Import with page=N"):
        prepare(content)
    assert np.array_equal(prepare(content, page=2), prepare(dicom(COUNTS)))


def test_padding_does_not_set_the_scale():
    counts = COUNTS // 8 + 500
    counts[:8] = 4000
    pixels = prepare(dicom(counts, PixelPaddingValue=4000), grey_range=None)
    assert not pixels[:8].any() and pixels[8:].std() > 60


@pytest.mark.parametrize("name", ["{}.DCM", "IM{:04}", "1.2.840.10008.{}"])
def test_a_patient_stays_in_one_split_whatever_the_files_are_called(source, imported, tmp_path, name):
    patients = {}
    for number in range(80):
        path = f"{'ab'[number % 2]}/{name.format(number)}"
        patients[path] = f"P{number % 20}"
        write(source / path, dicom(noise(number, (8, 8), 0, 4096, np.uint16), PatientID=patients[path]))
    write(source / "logs/run1", b"no image")
    first = imported(source)
    again = imported(source, previous=first, seed=1)
    assert again.decoded == 0
    for dataset in (first, again, imported(shutil.make_archive(tmp_path / "scans", "zip", source))):
        assert (dataset.classes, dataset.skipped, set(pixels_of(dataset))) == (["a", "b"], [], set(patients))
        assert len({(patients[path], split) for path, split in splits_of(dataset).items()}) == 20
        assert all(dataset.sizes.values()) and noted(dataset, "20 patients")
    assert len(list(find_images(source))) == 80


def test_one_name_for_all_patients_groups_nothing(source, imported):
    for number in range(20):
        write(source / f"{'ab'[number % 2]}/{number}.dcm", dicom(noise(number, (8, 8)), bits=8, PatientID="anonymous"))
    dataset = imported(source)
    assert dataset.sizes == {"train": 16, "val": 2, "test": 2} and noted(dataset, "only 1 patient")
