"""The resolved settings of a run, and its gates."""

import dataclasses
from dataclasses import field
from pathlib import Path
from typing import Any

from pydantic.dataclasses import dataclass

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import without_login
from pytest_taubench.config.agent_command import shown_command
from pytest_taubench.config.endpoint import Endpoint, variable
from pytest_taubench.config.gate_values import count_out_of
from pytest_taubench.config.options import (
    GATE_OPTIONS,
    RUN_OPTIONS,
    GateOptions,
    Option,
    RunOptions,
    parse_options,
)
from pytest_taubench.config.retrieval import Retrieval, RetrievalKwargs
from pytest_taubench.schema.roles import (
    OTHER_MODELS,
    ROLES,
    TRIAL_ROLE_KEYS,
    BuiltInAgent,
    ModelRole,
    other_name,
)
from pytest_taubench.schema.run_config import RunConfig

DROP_RULES = {"max_drop", "baseline_tolerance"}  # a baseline gate has one or the other


@dataclass(frozen=True, kw_only=True)
class Gates(GateOptions):
    @classmethod
    def parse(cls, given: Json) -> "Gates":
        options = parse_options(GATE_OPTIONS, given)
        if options.keys() >= DROP_RULES:
            raise Refusal(
                "give max_drop or baseline_tolerance, not both. The first is met only when a "
                "larger drop is ruled out; the second, unless one is shown."
            )
        return cls(**options)

    @classmethod
    def replacing(cls, stored: Json, given: Json) -> "Gates":
        """Parse a stored run's gates, replacing those that are given again."""
        stored = dict(stored)
        if "baseline" in given:
            stored.pop("accept_baseline", None)  # that was said of another baseline
        if DROP_RULES & given.keys():
            stored |= dict.fromkeys(DROP_RULES)
        return cls.parse(stored | given)

    def require_baseline_for(self, flags: Json) -> None:
        """Refuse the flags of a comparison if there is no baseline.

        A config's keys pass, since one file also serves the run that records the baseline.
        """
        for key in ("max_drop", "baseline_tolerance", "baseline_alpha"):
            if key in flags and not self.baseline:
                raise Refusal(
                    f"--taubench-{key.replace('_', '-')} is for a comparison with a baseline, and "
                    "this run has none. Give --taubench-baseline, or drop the flag."
                )

    def __bool__(self) -> bool:
        return bool(self.fail_under or self.baseline)

    def allowed_errors(self, planned: int) -> int:
        return count_out_of("allow_errors", self.allow_errors, planned)

    def public(self) -> Json:
        """Return the gates under the config keys that `parse` reads back."""
        stored = _stored(self, GATE_OPTIONS)
        if self.max_drop is not None:
            stored["baseline_tolerance"] = None
        return stored


@dataclass(frozen=True, kw_only=True)
class Settings(RunOptions):
    """A run's settings: each option under its config key, and each role's endpoint."""

    gates: Gates
    keeps_baseline: bool  # a resume names none, so the run folder's copy serves
    endpoints: dict[ModelRole, Endpoint]
    built_in: BuiltInAgent | None
    given: frozenset[str] = field(compare=False)  # the keys that were not left to their defaults
    simulator_named: bool
    config_path: Path | None
    prompt_template: str | None  # the text of `system_prompt`

    @property
    def retrieval(self) -> Retrieval:
        return Retrieval(self.retrieval_variant, self.retrieval_kwargs)

    @property
    def system_prompt_digest(self) -> str | None:
        return short_digest(self.prompt_template) if self.prompt_template else None

    @property
    def other_models(self) -> dict[str, Endpoint]:
        named = ((other_name(role), endpoint) for role, endpoint in self.endpoints.items())
        return {name: endpoint for name, endpoint in named if name}

    def endpoint(self, role: ModelRole, *, needs_key: bool = True) -> Endpoint:
        """Return a role's endpoint. Refuse if it is not set, or lacks a key."""
        endpoint = self.endpoints.get(role)
        if endpoint is None:
            info = ROLES[role]
            raise Refusal(
                f"{info.if_unset} Give --taubench-{info.flag}, {variable(role, 'id')} or the "
                f"config key {info.key}."
            )
        if needs_key and endpoint.lacks_key:
            raise Refusal(endpoint.missing_key)
        return endpoint

    def public(self) -> Json:
        """Return the settings under their config keys, without secrets."""
        config = _stored(self, RUN_OPTIONS)
        if self.data:
            config["data"] = without_login(self.data)
        if self.agent_command:
            config["agent_command"] = shown_command(self.agent_command)
        for role, key in TRIAL_ROLE_KEYS.items():
            config[key] = self.endpoints[role].public() if role in self.endpoints else None
        if self.other_models:
            config[OTHER_MODELS] = {name: each.public() for name, each in self.other_models.items()}
        if self.built_in:
            config["model"] = {"id": self.built_in}
        return config | self.gates.public()


def stored_gate_options(config: RunConfig) -> Json:
    """Pick the gate options out of a stored config, for `Gates.parse`."""
    stored = config.model_dump()
    return {option.key: stored.get(option.key) for option in GATE_OPTIONS}


def _stored(holder: object, options: tuple[Option, ...]) -> Json:
    return {each.key: _as_written(getattr(holder, each.key)) for each in options if each.is_stored}


def _as_written(value: Any) -> Any:
    """Convert an option's value to the form that a config file gives it."""
    if value is None or isinstance(value, bool | int | float | dict):
        return value
    if isinstance(value, tuple):
        return [str(item) for item in value]
    if isinstance(value, RetrievalKwargs):
        return dataclasses.asdict(value)
    return str(value)
