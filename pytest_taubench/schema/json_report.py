"""Our keys in the file that pytest-json-report writes, and their JSON Schema."""

from typing import Annotated

from pydantic import ConfigDict, Field

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import MAY_BE_ABSENT, UNLESS_NONE, StoredModel
from pytest_taubench.schema.prompts import PromptName
from pytest_taubench.schema.record import TrialEntry, TrialRecord
from pytest_taubench.schema.report import Report


class Metadata(StoredModel):
    taubench: Annotated[TrialRecord | None, UNLESS_NONE] = None


class ReportedTest(StoredModel):
    nodeid: str
    outcome: str
    metadata: Annotated[Metadata | None, UNLESS_NONE] = None


class JsonReport(StoredModel):
    """A run that was refused before it began has no taubench key."""

    model_config = ConfigDict(title="pytest-taubench's keys in a JSON report")

    exitcode: Annotated[int | None, MAY_BE_ABSENT] = None
    tests: Annotated[list[ReportedTest], MAY_BE_ABSENT] = []
    taubench: Annotated[Report | None, UNLESS_NONE] = None
    taubench_unplayed: Annotated[
        list[TrialEntry] | None, MAY_BE_ABSENT, Field(description="Planned, and with no result.")
    ] = None
    taubench_prompts: Annotated[
        dict[PromptName, str], MAY_BE_ABSENT, Field(description="The records' prompts, by name.")
    ] = {}


def json_schema() -> Json:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | JsonReport.model_json_schema()
