import errno
import os
from pathlib import Path

import pytest

from npuscope.errors import InputError
from npuscope.files import decode_text, read_limited, write_whole


def test_a_file_at_the_limit_is_read_and_one_byte_more_is_refused(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"x" * 1024)
    assert len(read_limited(path, 1024, "a log")) == 1024
    path.write_bytes(b"x" * 1025)
    with pytest.raises(InputError, match="larger than 1 KiB, the limit for a log"):
        read_limited(path, 1024, "a log")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="gone does not exist"):
        read_limited(tmp_path / "gone", 10, "a log")
    with pytest.raises(InputError, match="is a folder"):
        read_limited(tmp_path, 10, "a log")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_reads_the_same_in_each_encoding_that_editors_save(encoding):
    text = "took 12 \u00b5s in caf\u00e9\r\n"
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_list_is_read_right(encoding):
    text = "person\r\n" * 50_000 + "jalape\u00f1o\r\n"
    assert decode_text(text.encode(encoding)) == text


def test_a_failed_write_keeps_the_old_content_and_leaves_no_other_file(tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_bytes(b"old")

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(InputError, match="No space left"):
        write_whole(path, b"new")
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("report.html", b"old")]


def test_a_write_makes_its_folder(tmp_path):
    write_whole(tmp_path / "a" / "b.json", b"{}")
    assert (tmp_path / "a" / "b.json").read_bytes() == b"{}"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/fd, and its links need a privilege")
def test_a_write_goes_through_a_link_and_adds_to_an_open_stream(tmp_path):
    report, link = tmp_path / "report.md", tmp_path / "latest.md"
    link.symlink_to(report)
    write_whole(link, b"first")
    assert (link.is_symlink(), report.read_bytes()) == (True, b"first")
    with report.open("ab") as stream:
        write_whole(Path(f"/dev/fd/{stream.fileno()}"), b" second")
    assert report.read_bytes() == b"first second"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_private_file_stays_private_when_it_is_written_again(tmp_path):
    (path := tmp_path / "report.html").touch(0o600)
    write_whole(path, b"new")
    assert path.stat().st_mode & 0o777 == 0o600
