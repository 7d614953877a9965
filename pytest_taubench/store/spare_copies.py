"""Packed copies of a run folder's files, for while `hiding.py` keeps the originals elsewhere.

If the run is killed, that other place may not outlive it, as a container's disk does not.
"""

import gzip
import shutil
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import atomic
from pytest_taubench.store.layout import EXPORTS, RECORDS, SIMULATIONS, SPARE


def begin_copies(part: Path) -> None:
    """Begin to keep copies of one folder in a run folder, such as its records."""
    (part.parent / SPARE / part.name).mkdir(parents=True, exist_ok=True)
    for path in filter(Path.is_file, part.rglob("*")):
        update_copy(part.parent, path)


def update_copy(folder: Path, path: Path) -> None:
    relative = path.relative_to(folder)
    if (folder / SPARE / relative.parts[0]).is_dir():
        with atomic(folder / SPARE / f"{relative}.gz") as file:
            file.write(gzip.compress(path.read_bytes(), compresslevel=1))


def end_copies(part: Path) -> None:
    spare = part.parent / SPARE
    shutil.rmtree(spare / part.name, ignore_errors=True)
    if spare.is_dir() and not any(spare.iterdir()):
        spare.rmdir()


def recover(folder: Path) -> None:
    """Put the copies in the place of each link that leads nowhere."""
    for copies in list((folder / SPARE).glob("[!.]*")):
        part = folder / copies.name
        if part.exists():
            continue
        unpacked = copies.with_name(f".{copies.name}")
        unpacked.mkdir(exist_ok=True)
        for packed in copies.rglob("*.gz"):
            with atomic(unpacked / packed.relative_to(copies).with_suffix("")) as file:
                file.write(gzip.decompress(packed.read_bytes()))
        part.unlink(missing_ok=True)
        unpacked.rename(part)
        end_copies(part)
    for part in (folder / name for name in (RECORDS, SIMULATIONS, EXPORTS)):
        if part.is_symlink() and not part.exists():
            raise Refusal(
                f"{part} is a link to {part.readlink()}, which is gone. Put that back or, to go on "
                "without those files, delete the link."
            )
