"""Downloading a revision's data files, once, into the user's cache."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from pytest_taubench._util.documents import digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import cache_folder, locked
from pytest_taubench._util.secrets import scrub_error, without_login
from pytest_taubench._util.text import one_line
from pytest_taubench.data.fingerprint import RELEASES, TAU3, fingerprint

UPSTREAM = "https://github.com/sierra-research/tau2-bench"
TAU3_COMMIT = "fc0055dc4e0a316c3f83133267fbd6faaa770992"
_MARKER = "REVISION"
_WANTED = re.compile(r"data/tau2/(domains|user_simulator)/.+\.(json|toml|md|yaml|txt)")
_UNWANTED = re.compile(r"voice|audio|task_issues/|tasks_full\.json")
_GIT_SECONDS = 1800


def download(source: str) -> Path:
    url, _, revision = source.rpartition("@")
    if source == TAU3:
        url = UPSTREAM
    only_a_login = re.fullmatch(r"\w+://[^/]*", url)
    if not url or only_a_login or not re.fullmatch(r"\w[\w./-]*", revision):
        raise Refusal(
            "--taubench-data is neither a folder nor GIT_URL@REVISION, such as URL@v1.0.1."
        )
    address = without_login(url)
    name = f"{revision.replace('/', '-')[:40]}-{digest([address, revision])[:12]}"

    def fill(folder: Path) -> str:
        print(f"taubench: downloading the data of {address} at {revision}", file=sys.stderr)
        commit = _fetch_files(url, revision, folder)
        if source == TAU3:
            _verify(folder)
        return commit

    return cached_data(name, fill)


def cached_data(name: str, fill: Callable[[Path], str]) -> Path:
    """Return the cached folder `name`. If it is absent, `fill` writes it and names its revision."""
    folder = cache_folder("data") / name
    if (folder / _MARKER).is_file():
        return folder
    partial = folder.with_name(f"{name}.partial")
    try:
        with locked(folder):
            if not (folder / _MARKER).is_file():
                for leftover in (partial, folder):
                    shutil.rmtree(leftover, ignore_errors=True)
                partial.mkdir()
                try:
                    (partial / _MARKER).write_text(f"{fill(partial)}\n")
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise Refusal(
            f"cannot write the data cache {folder}: {error.strerror}. "
            "Set TAUBENCH_CACHE_DIR to a writable folder."
        ) from None
    return folder


def _fetch_files(url: str, revision: str, folder: Path) -> str:
    """Copy blobs out of a bare repository. With no checkout, no hook or filter can run."""
    repository = folder / "git"

    def git(*arguments: str, stdin: bytes = b"") -> bytes:
        return _git(["--git-dir", str(repository), *arguments], stdin)

    git("init", "--quiet", "--bare", "--template=")
    git("remote", "add", "--", "origin", url)
    partial_fetch = ("fetch", "--quiet", "--no-tags", "--filter=blob:none")
    git(*partial_fetch, "--depth=1", "origin", revision)
    commit = git("rev-parse", "FETCH_HEAD^{commit}").decode().strip()
    blobs = {}
    for entry in os.fsdecode(git("ls-tree", "-r", "-z", commit, "data/tau2")).split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        mode, _, blob = details.split()
        plain_file = mode.startswith("100") and ".." not in PurePosixPath(path).parts
        if plain_file and _WANTED.fullmatch(path) and not _UNWANTED.search(path):
            blobs[path.removeprefix("data/")] = blob
    if not blobs:
        raise Refusal(f"revision {revision} has no data/tau2 folder. Name a tau2 repository.")
    print(f"taubench: fetching {len(blobs)} files of {commit[:12]}", file=sys.stderr)
    wanted = "".join(f"{blob}\n" for blob in blobs.values()).encode()
    # One request for all blobs; left to itself, git would fetch them one at a time.
    no_negotiation = ("-c", "fetch.negotiationAlgorithm=noop")
    git(*no_negotiation, *partial_fetch, "--stdin", "origin", stdin=wanted)
    contents, position = git("cat-file", "--batch", stdin=wanted), 0
    for path in blobs:
        start = contents.index(b"\n", position) + 1
        size = int(contents[position:start].split()[2])
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(contents[start : start + size])
        position = start + size + 1
    print(f"taubench: saved {len(blobs)} files, {position / 1e6:.1f} MB", file=sys.stderr)
    shutil.rmtree(repository)
    return commit


def _git(arguments: list[str], stdin: bytes) -> bytes:
    try:
        done = subprocess.run(
            ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0", *arguments],
            input=stdin,
            capture_output=True,
            timeout=_GIT_SECONDS,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        )
        if done.returncode == 0:
            return done.stdout
        reason = scrub_error(done.stderr.decode(errors="replace"))
    except FileNotFoundError:
        reason = "git is not installed"
    except subprocess.TimeoutExpired:
        reason = "git took too long"
    if missing := re.search(r"couldn't find remote ref (\S+)", reason):
        raise Refusal(
            f"the repository has no revision {missing[1]}. Give a tag, or a commit's whole hash."
        )
    raise Refusal(
        f"the data could not be downloaded ({one_line(reason, 400)}). Offline, copy the data "
        "folder of a tau2 checkout to this machine and give --taubench-data=FOLDER."
    )


def _verify(folder: Path) -> None:
    for part, expected in RELEASES[TAU3].items():
        if fingerprint(folder, part) != expected:
            raise Refusal(
                f"the downloaded {part} files do not match the known hashes of {TAU3} (commit "
                f"{TAU3_COMMIT}), and were discarded. Give --taubench-data=FOLDER."
            )
