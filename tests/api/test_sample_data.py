import io
import zipfile

import pytest

from npuscope.api import sample_data
from npuscope.errors import InputError
from tests.optimizer import models

NPY = models.npy(models.samples(2))


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def test_images_of_any_path_land_in_their_folder_under_their_own_names(tmp_path):
    names = ["../up.png", "cats/1.JPG", "dogs\\1.JPG", "__MACOSX/cats/._1.JPG", "notes.txt"]
    data = zipped({name: name for name in names})
    assert sample_data.survey(data, "pets.zip") == ("images", 3)
    sample_data.unpack(data, "pets.zip", tmp_path / "pets")
    found = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert [(path.name, path.read_text()) for path in found] == list(
        zip(("up.png", "1.JPG", "1.JPG"), names, strict=False)
    )
    assert all(path.is_relative_to(tmp_path / "pets") for path in found)


def test_arrays_come_as_they_are_or_out_of_their_zip(tmp_path):
    npz = zipped({"a.npy": NPY, "b.npy": NPY})
    for data, count, unpacked in ((NPY, 1, NPY), (npz, 2, npz), (zipped({"x.npz": npz}), 1, npz)):
        assert sample_data.survey(data, "x") == ("arrays", count)
        sample_data.unpack(data, "x", tmp_path / "x")
        assert (tmp_path / "x").read_bytes() == unpacked


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"1,2,3", "is not sample data"),
        (zipped({"a.png": NPY})[:-30], "cut short"),
        (zipped({"a.wav": ""}), "no image and no array"),
        (zipped({"a.npz": "", "b.npz": ""}), "several files of arrays"),
        (zipped({"a.png": bytes(10_001)}), "holds more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sample_data_is_refused_by_name(data, message, monkeypatch):
    monkeypatch.setattr(sample_data, "_MOST_UNPACKED_BYTES", 10_000)
    with pytest.raises(InputError, match=f"^mine.zip .*{message}"):
        sample_data.survey(data, "mine.zip")
