"""One frozen Settings from the flags, the environment and the config."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import KEY_LIKE_NAME, remember, without_login
from pytest_taubench.config import values
from pytest_taubench.config.config_file import is_inline, parse_inline, read_config
from pytest_taubench.config.endpoints import (
    BUILT_IN_AGENTS,
    ROLE_KEYS,
    Endpoint,
    merged_model,
    remember_header_keys,
    resolve_endpoint,
    variable,
)
from pytest_taubench.config.gates import Budget, Gates, parse_budget, parse_gates
from pytest_taubench.config.options import OPTIONS
from pytest_taubench.config.retrieval import Retrieval, parse_retrieval

DEFAULT_MAX_STEPS = 200
DEFAULT_MAX_ERRORS = 10
MAX_TRIALS = 100
CONFIG_KEYS = tuple(key for _, key, *_ in OPTIONS if "." not in key and key != "config")
_PATH_KEYS = ("data", "out", "replay", "baseline", "html")


@dataclass(frozen=True)
class Settings:
    categories: tuple[str, ...]
    split: str
    task_names: tuple[str, ...]
    limit: int | None
    trials: int
    seed: int
    max_steps: int
    max_errors: int
    solo: bool
    built_in: str | None
    endpoints: dict[str, Endpoint]
    simulator_named: bool
    retrieval: Retrieval
    data: str | None
    out: Path | None
    resume: bool
    replay: Path | None
    timeout: float | None
    retry_seconds: float
    shard: tuple[int, int] | None
    concurrency: int
    concurrency_safe: tuple[str, ...]
    shortcuts: bool
    gates: Gates
    budget: Budget | None
    html: Path | None
    config_path: Path | None

    def endpoint(self, role: str) -> Endpoint:
        """The endpoint of a role that the run cannot do without."""
        flag = "--taubench-" + ROLE_KEYS[role].replace("_", "-")
        if not (endpoint := self.endpoints.get(role)):
            raise Refusal(
                f"{_WHY_NEEDED[role]} Give {flag}, {variable(role, 'id')} or the config key "
                f"{ROLE_KEYS[role]}."
            )
        if endpoint.lacks_key:
            raise Refusal(
                f"the {role} model, {endpoint}, has no key. Set {variable(role, 'api_key')}, or "
                f"{variable(role, 'base_url')} if it is served elsewhere."
            )
        return endpoint

    def public(self) -> Json:
        """The settings under their config keys, without secrets."""
        models = {ROLE_KEYS[role]: endpoint.public() for role, endpoint in self.endpoints.items()}
        return {
            "category": list(self.categories),
            "task_split": self.split,
            "sample_ids": list(self.task_names) or None,
            "limit": self.limit,
            "trials": self.trials,
            "seed": self.seed,
            "max_steps": self.max_steps,
            "max_errors": self.max_errors,
            "solo_mode": self.solo,
            **dict.fromkeys(ROLE_KEYS.values()),
            **models,
            **({"model": {"id": self.built_in}} if self.built_in else {}),
            "retrieval_variant": self.retrieval.variant,
            "retrieval_kwargs": self.retrieval.kwargs,
            "data": self.data and without_login(self.data),
            "replay": self.replay and str(self.replay),
            "timeout": self.timeout,
            "shard": self.shard and f"{self.shard[0]}/{self.shard[1]}",
            "concurrency": self.concurrency,
            "no_shortcuts": not self.shortcuts,
            "budget": self.budget and str(self.budget),
            **self.gates.public(),
        }


_WHY_NEEDED = {
    "agent": "no model under test is set (oracle needs no endpoint, and checks the harness).",
    "user": "no user simulator is set.",
    "judge": "no judge is set. It is required, and never defaults to the model under test.",
    "embedding": "this retrieval variant needs an embedding model; bm25 needs none.",
    "reranker": "this retrieval variant needs a reranker.",
}


def resolve_settings(
    flags: Mapping[str, Any], environ: Mapping[str, str], cwd: Path, ini_config: str | None = None
) -> Settings:
    """`flags` maps each given flag, without its prefix, to its value."""
    for name, value in environ.items():
        if name.endswith("_API_KEY") or (
            name.startswith(("OPENAI_", "ANTHROPIC_")) and KEY_LIKE_NAME.search(name)
        ):
            remember(value)
    config, config_path = _load_config(flags.get("config", ini_config), cwd)
    by_key = {key: flags[flag] for flag, key, *_ in OPTIONS if flag in flags}
    given = config | _anchored(by_key, cwd)

    def optional(key: str, parse: Any, *arguments: Any, **keywords: Any) -> Any:
        return parse(key, given[key], *arguments, **keywords) if key in given else None

    models = {
        role: merged_model(role, config.get(key), environ, _model_flags(key, by_key))
        for role, key in ROLE_KEYS.items()
    }
    remember_header_keys(models.values())
    agent = models["agent"]
    built_in = (
        agent.get("id") if agent.get("id") in BUILT_IN_AGENTS and "replay" not in given else None
    )
    roles = ("embedding", "reranker") if built_in else tuple(ROLE_KEYS)
    endpoints = {
        role: resolve_endpoint(role, models[role], {} if built_in else agent, environ)
        for role in roles
    }
    # The built-in agents never search, so by default they need no embedder and no sandbox.
    variant = given.get("retrieval_variant", "no_knowledge" if built_in else "alltools")
    categories = values.words("category", given.get("category", "all"))
    paths = {key: Path(given[key]) for key in ("out", "replay", "html") if key in given}
    settings = Settings(
        categories=tuple(dict.fromkeys(name.lower() for name in categories)),
        split=values.text("task_split", given.get("task_split", "base")),
        task_names=optional("sample_ids", values.words, r"[,\n]") or (),
        limit=optional("limit", values.integer, 1, 10_000_000),
        trials=values.integer("trials", given.get("trials", 1), 1, MAX_TRIALS),
        seed=values.integer("seed", given.get("seed", 300), 0, 2**53),
        max_steps=values.integer("max_steps", given.get("max_steps", DEFAULT_MAX_STEPS), 1, 10**6),
        max_errors=values.integer(
            "max_errors", given.get("max_errors", DEFAULT_MAX_ERRORS), 0, 10**6
        ),
        solo=bool(optional("solo_mode", values.switch)),
        built_in=built_in,
        endpoints={role: endpoint for role, endpoint in endpoints.items() if endpoint},
        simulator_named="id" in models["user"],
        retrieval=parse_retrieval(variant, given.get("retrieval_kwargs", {})),
        data=given.get("data"),
        out=paths.get("out"),
        resume=bool(optional("resume", values.switch)),
        replay=paths.get("replay"),
        timeout=optional("timeout", values.number, zero=False),
        retry_seconds=values.number("retry_seconds", given.get("retry_seconds", 120)),
        shard=_shard(given["shard"]) if "shard" in given else None,
        concurrency=values.integer("concurrency", given.get("concurrency", 1), 1, 1024),
        concurrency_safe=optional("concurrency_safe", values.words) or (),
        shortcuts=not optional("no_shortcuts", values.switch),
        gates=parse_gates(given),
        budget=parse_budget(given["budget"]) if "budget" in given else None,
        html=paths.get("html"),
        config_path=config_path,
    )
    if settings.resume and not settings.out:
        raise Refusal("--taubench-resume needs --taubench-out=FOLDER, the run to finish.")
    if settings.html and settings.html.is_dir():
        raise Refusal(f"--taubench-html names a folder. Try {settings.html / 'report.html'}.")
    return settings


def names_download(data: str) -> bool:
    return data == "v1.0.1" or "@" in data or "://" in data


def _load_config(source: str | None, cwd: Path) -> tuple[Json, Path | None]:
    if source is None:
        return {}, None
    path = None if is_inline(source) else cwd / Path(values.text("config", source)).expanduser()
    config = read_config(path) if path else parse_inline(source, "the inline config")
    values.table("config", config, CONFIG_KEYS)
    # Any other empty value is refused, so that a template's unfilled blank cannot remove a gate.
    given = {k: v for k, v in config.items() if v is not None and (k, v) != ("sample_ids", [])}
    return _anchored(given, path.parent if path else cwd), path


def _anchored(given: Json, folder: Path) -> Json:
    """Make paths absolute: in a config file they are relative to that file."""
    result = dict(given)
    for key in _PATH_KEYS:
        if key in given:
            written = values.text(key, given[key])
            path = folder / (Path.home() / written[2:] if written.startswith("~/") else written)
            if key == "data" and (login := re.search(r"://(?:[^/@:]*:)?([^/@]*)@", written)):
                remember(login[1])
            remote = key == "data" and names_download(written)
            result[key] = written if remote and not os.path.isdir(path) else str(path)  # noqa: PTH112
    return result


def _model_flags(key: str, by_key: Json) -> list[Any]:
    fields = {name: by_key.get(f"{key}.{name}") for name in ("base_url", "api_protocol")}
    return [by_key.get(key), fields]


def _shard(given: Any) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,5})\s*/\s*(\d{1,5})\s*", str(given))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise values.invalid("shard", "PART/TOTAL, counted from 1, such as 2/8", given)
    return int(found[1]), int(found[2])
