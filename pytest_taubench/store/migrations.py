"""Reading what earlier releases stored.

A change to the format raises `FORMAT_VERSION`, adds a step to `parse_manifest`, and puts a run of
the old format into `tests/stored/`. Where a key is only absent, its reader copes: search for
"release 0.1".
"""

from pathlib import Path
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.agent_command import shown_command
from pytest_taubench.data.digests import task_digests
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import FORMAT_VERSION, Manifest


class NewerFormat(Exception):
    """Not damage, so a resume must not try to repair it."""

    def __init__(self, version: object) -> None:
        self.version = version

    def refusal(self, folder: Path) -> Refusal:
        return Refusal(
            f"{folder} has format version {self.version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pytest-taubench."
        )


def parse_manifest(document: Any) -> Manifest:
    if document["format_version"] != FORMAT_VERSION:
        raise NewerFormat(document["format_version"])
    manifest = Manifest.model_validate(document)
    command = manifest.config.agent_command
    if command and manifest.agent_files is None and shown_command(command) != command:
        # Release 0.2 stored it whole, and any report made now would repeat its secrets.
        manifest.config.agent_command, manifest.arguments = shown_command(command), None
    return manifest


def lacks_setup_digests(manifest: Manifest) -> bool:
    return any(entry.setup_digest is None for entry in manifest.plan)


def add_setup_digests(manifest: Manifest, definitions: Definitions) -> None:
    """Release 0.1 stored no `setup_digest`, but it did store the definitions."""
    for entry in manifest.plan:
        definition = definitions.get(entry.task.key)
        if definition and entry.setup_digest is None:
            digests = task_digests(definition)
            if not digests.differ_from(entry.digests):  # as they may, where a key was masked
                entry.set_digests(digests)
