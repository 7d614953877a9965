"""A run's settings as they are stored: under their config keys, and without secrets.

Only those that are read back are fields. Any other option is kept as an unknown key is.
"""

from typing import Annotated, Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import MAY_BE_ABSENT, UNLESS_FALSE, StoredModel
from pytest_taubench.schema.roles import TRIAL_ROLE_KEYS, ModelRole, other_role


class ModelConfig(StoredModel):
    """A built-in agent, and a model of tau2's results, have only an id."""

    id: str
    version: Annotated[str | None, MAY_BE_ABSENT] = None
    base_url: Annotated[str | None, MAY_BE_ABSENT] = None
    api_protocol: Annotated[str | None, MAY_BE_ABSENT] = None
    provider: Annotated[str | None, MAY_BE_ABSENT] = None
    params: Annotated[Json | None, MAY_BE_ABSENT] = None
    prices: Annotated[dict[str, float] | None, MAY_BE_ABSENT] = None

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, serialize: SerializerFunctionWrapHandler) -> Any:
        dumped = serialize(self)
        return {key: value for key, value in dumped.items() if key in self.model_fields_set}


class RunConfig(StoredModel):
    """The settings under their config keys, without secrets."""

    max_steps: int
    max_errors: int
    solo_mode: bool
    seed: int | None
    model: ModelConfig | None
    user_model: ModelConfig | None
    judge_model: ModelConfig | None = None
    embedding_model: ModelConfig | None = None
    reranker_model: ModelConfig | None = None
    other_models: Annotated[dict[str, ModelConfig], UNLESS_FALSE] = {}
    retrieval_variant: str | None = None
    retrieval_kwargs: Json | None = None
    data: str | None = None
    tag: Annotated[dict[str, str], MAY_BE_ABSENT] = {}
    category: list[str]
    task_split: str
    sample_ids: list[str] | None
    limit: int | None
    sample: Annotated[int | None, MAY_BE_ABSENT] = None
    trials: int
    max_requests: Annotated[int | None, MAY_BE_ABSENT] = None
    stop_early: Annotated[bool, MAY_BE_ABSENT] = False
    await_merge: Annotated[bool, MAY_BE_ABSENT] = False
    replay: str | None
    reuse: Annotated[str | None, MAY_BE_ABSENT] = None
    rewind: Annotated[str | None, MAY_BE_ABSENT] = None
    rewind_to: Annotated[int | None, MAY_BE_ABSENT] = None
    budget: Annotated[str | None, MAY_BE_ABSENT] = None
    agent_command: Annotated[str | None, MAY_BE_ABSENT] = None
    shard: Annotated[str, Field(pattern=r"^\d{1,5}/\d{1,5}$")] | None

    @classmethod
    def outline(cls, **known: Any) -> "RunConfig":
        """Make one for a source that states only some settings. The others are left empty."""
        unset = dict.fromkeys(
            ("seed", "model", "user_model", "sample_ids", "limit", "replay", "shard")
        )
        empty = {"max_steps": 0, "max_errors": 0, "solo_mode": False, "trials": 0}
        return cls.model_validate(unset | empty | {"category": [], "task_split": ""} | known)

    @property
    def models(self) -> dict[ModelRole, ModelConfig | None]:
        models = {role: getattr(self, key) for role, key in TRIAL_ROLE_KEYS.items()}
        return models | {other_role(name): model for name, model in self.other_models.items()}

    @property
    def is_lone_shard(self) -> bool:
        return self.shard not in (None, "1/1")

    @property
    def shard_gap(self) -> str | None:
        return f"is only shard {self.shard}" if self.is_lone_shard else None

    def with_options(self, options: Json) -> "RunConfig":
        return RunConfig.model_validate(self.model_dump() | options)
