"""Downloads or rebuilds the measured models into the data folder: $NPUSCOPE_DATA, or else build/data.

python benchmarks/fetch_models.py [--server URL]

The downloads are other people's files, under the licences in measurements/models.csv.
"""

import argparse
import csv
import hashlib
import io
import os
import re
import sys
import urllib.request
import zipfile
from pathlib import Path

from rebuilt_models import rebuilt

from npuscope.files import write_whole

MEASUREMENTS = Path(__file__).with_name("measurements")
GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_S = 120


def read_rows(name):
    with (MEASUREMENTS / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def models_folder():
    return Path(os.environ.get("NPUSCOPE_DATA") or Path(__file__).parents[1] / "build" / "data") / "models"


def is_intact(data, entry):
    """A rebuilt model has no checksum, since its weights are of no account."""
    return entry["origin"] == "rebuilt" or hashlib.sha256(data).hexdigest() == entry["sha256"]


def download(origin, server):
    """An origin is OWNER/REPOSITORY@COMMIT:PATH. The path may be of a C array, or go on into a zip after a `!`."""
    repository, commit, path, member = re.fullmatch(r"(.+)@(\w+):([^!]+)!?(.*)", origin).groups()
    with urllib.request.urlopen(f"{server}/{repository}/{commit}/{path}", timeout=TIMEOUT_S) as reply:
        data = reply.read()
    if member:
        return zipfile.ZipFile(io.BytesIO(data)).read(member)
    if path.endswith((".h", ".cpp")):
        array = max(re.findall(rb"\{([^{}]*)\}", data), key=len, default=b"")
        return bytes(int(number, 16) for number in re.findall(rb"0[xX]([0-9a-fA-F]{1,2})\b", array))
    return data


def fetch(entries, folder, server=GITHUB):
    """Returns what went wrong. A file that is there already is never replaced."""
    problems = []
    for entry in entries:
        path = folder / entry["file"]
        if path.exists():
            if not is_intact(path.read_bytes(), entry):
                problems.append(f"{path} is not the measured file. Delete it to fetch it again.")
            continue
        try:
            data = rebuilt(path.name) if entry["origin"] == "rebuilt" else download(entry["origin"], server)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            problems.append(f"Cannot fetch {entry['origin']}: {error}")
            continue
        if is_intact(data, entry):
            write_whole(path, data)
        else:
            problems.append(f"{entry['origin']} does not have the checksum of {path.name}.")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--server", default=GITHUB, help="a mirror of GitHub's raw files")
    entries = read_rows("models.csv")
    if problems := fetch(entries, models_folder(), parser.parse_args().server):
        sys.exit("\n".join(problems))
    print(f"{len(entries)} models are in {models_folder()}.")


if __name__ == "__main__":
    main()
