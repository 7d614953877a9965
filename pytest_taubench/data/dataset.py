"""Finding the data folder, naming what is in it, and recoding files that are not UTF-8."""

import json
from collections.abc import Iterable
from pathlib import Path

from pytest_taubench._util.documents import MAX_RESULTS_BYTES, read_text, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import names_download
from pytest_taubench.data.fingerprint import TAU3, files_read, fingerprint, parts_of, release_of
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import DatasetInfo

CUSTOM = "custom"


def find_data(setting: str | None, from_environment: str | None, bundled: Path | None) -> Path:
    """Find the folder that holds `tau2/domains`, and download it first if need be."""
    source = setting or from_environment or str(bundled or TAU3)
    if names_download(source) and not (len(source) < 4096 and Path(source).is_dir()):
        from pytest_taubench.data.download import download

        return download(source)
    given = Path(source).resolve()
    candidates = [given, given / "data"]
    if given.name == "tau2":
        candidates.append(given.parent)
    for root in candidates:
        if (root / "tau2" / "domains").is_dir():
            return root
    raise Refusal(
        f"{'--taubench-data' if setting else 'TAU2_DATA_DIR'}: {given} holds no tau2/domains "
        f"folder. Give the data folder of a tau2 checkout, {TAU3}, or GIT_URL@REVISION."
    )


def describe_data(root: Path, domains: Iterable[Domain]) -> DatasetInfo:
    names = parts_of(domains)
    parts = {name: fingerprint(root, name) for name in names}
    return DatasetInfo(
        name=release_of(parts) or CUSTOM,
        fingerprint=short_digest(parts),
        parts=parts,
        path=str(root),
    )


def in_plain_text(root: Path, domains: Iterable[Domain]) -> Path:
    """Return the folder or, if a file of these domains is not plain UTF-8, a recoded copy of it."""
    recoded: dict[str, str] = {}
    for part in parts_of(domains):
        for path in files_read(root, part):
            text = read_text(path, MAX_RESULTS_BYTES)
            if not text or text.isspace():
                raise Refusal(f"{path} is empty. Restore it, or give other data.")
            with path.open("rb") as file:
                if json.detect_encoding(file.read(4)) != "utf-8":
                    recoded[path.relative_to(root).as_posix()] = text
    return _copy_with(root, recoded) if recoded else root


def _copy_with(root: Path, recoded: dict[str, str]) -> Path:
    """Cache a copy with these texts. Every other file is a link, so that a later edit shows."""
    from pytest_taubench.data.download import cached_data

    files = [path.relative_to(root) for path in sorted(root.glob("tau2/**/*")) if path.is_file()]
    name = short_digest([str(root), recoded, list(map(str, files))])

    def fill(folder: Path) -> str:
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            if file.as_posix() in recoded:
                (folder / file).write_bytes(recoded[file.as_posix()].encode())
            else:
                (folder / file).symlink_to(root / file)
        return name

    return cached_data(f"utf8-{name}", fill)
