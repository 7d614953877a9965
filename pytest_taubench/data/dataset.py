"""Finding the data folder, and naming what is in it."""

from collections.abc import Iterable
from pathlib import Path

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import names_download
from pytest_taubench.data.fingerprint import TAU3, fingerprint, parts_of, release_of
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import DatasetInfo

CUSTOM = "custom"


def find_data(setting: str | None, from_environment: str | None, bundled: Path | None) -> Path:
    """The folder that holds `tau2/domains`, downloaded first if need be."""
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
