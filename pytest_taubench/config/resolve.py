"""One frozen Settings from the flags, the environment and the config."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember
from pytest_taubench.config import values
from pytest_taubench.config.config_file import is_inline, parse_inline, read_config
from pytest_taubench.config.model_fields import (
    ModelFields,
    by_name,
    merged_fields,
    remember_header_keys,
)
from pytest_taubench.config.options import (
    GATING,
    OF_ONE_RUN,
    OPTIONS,
    RUN_OPTIONS,
    parse_options,
)
from pytest_taubench.config.providers import is_key_variable
from pytest_taubench.config.roles import resolve_endpoints
from pytest_taubench.config.settings import Gates, Settings
from pytest_taubench.config.system_prompt import read_template
from pytest_taubench.schema.roles import (
    BUILT_IN_AGENTS,
    OTHER_MODELS,
    ROLE_KEYS,
    BuiltInAgent,
    ModelRole,
    other_role,
)

CONFIG_KEYS = tuple(each.key for each in OPTIONS if "." not in each.key and each.key != "config")
_LIMITS = ("fail_under", "baseline", "max_drop", "budget")


def resolve_settings(
    flags: Mapping[str, Any],
    environ: Mapping[str, str],
    cwd: Path,
    ini_config: str | None = None,
    *,
    has_key_hook: bool = False,
    stored_gates: Callable[[Path], Json] = lambda _: {},
) -> Settings:
    """Merge the flags, the environment and the config into checked settings.

    `flags` holds what each given flag says, under its option's key. `stored_gates` gives the gate
    options of the run in a folder, for a resume.
    """
    remember_keys_in(environ)
    config, config_path = _load_config(flags.get("config", ini_config), cwd)
    given = config | _with_absolute_paths(dict(flags), cwd)
    _require_no_null_limit(given)
    given = {key: value for key, value in given.items() if value is not None}
    given["tag"] = [source["tag"] for source in (config, flags) if "tag" in source]
    models = _model_fields(config, environ, flags)
    built_in = None if "replay" in given else _built_in(models["agent"])
    if built_in:  # it never searches, so by default it needs no embedder and no sandbox
        given.setdefault("retrieval_variant", "no_knowledge")
    endpoints = resolve_endpoints(models, environ, is_scripted=built_in is not None)
    if built_in or "replay" in given:  # one config may serve those and real runs
        given |= {"system_prompt": None, "agent_command": None, "reuse": None}
    if values.switch("no_gate", given.get("no_gate", False)):
        given = _without_the_configs_gates(given, flags)
    given = _for_a_rewind(given, flags, has_config_file=config_path is not None)
    options = parse_options(RUN_OPTIONS, given)
    prompt_path = options.get("system_prompt")
    stored = stored_gates(options["out"]) if options.get("resume") and "out" in options else {}
    settings = Settings(
        endpoints={role: replace(e, has_key_hook=has_key_hook) for role, e in endpoints.items()},
        **options,
        gates=Gates.replacing(stored, given),
        keeps_baseline=bool(stored.get("baseline")) and "baseline" not in given,
        built_in=built_in,
        given=frozenset(given),
        simulator_named=models["user"].id is not None,
        config_path=config_path,
        prompt_template=read_template(prompt_path) if prompt_path else None,
    )
    if settings.resume and not settings.out:
        raise Refusal("--taubench-resume needs --taubench-out=FOLDER, the run to finish.")
    if settings.html and settings.html.is_dir():
        raise Refusal(f"--taubench-html names a folder. Try {settings.html / 'report.html'}.")
    return settings


def _without_the_configs_gates(given: Json, flags: Mapping[str, Any]) -> Json:
    if "no_gate" not in flags:
        raise Refusal("no_gate sets a config's gates aside, so only its flag can give it.")
    gating = GATING - flags.keys()
    return {key: value for key, value in given.items() if key not in gating}


def _for_a_rewind(given: Json, flags: Mapping[str, Any], *, has_config_file: bool) -> Json:
    """Check a rewind's options, and drop those of a config that also serves the gated run."""
    if "rewind" not in given:
        if "rewind_to" in given:
            raise Refusal("--taubench-rewind-to is for a rewind. Give --taubench-rewind=RUN too.")
        return given
    dropped = {
        "reuse",
        *(OF_ONE_RUN - {"out", "resume"} if has_config_file and "rewind" in flags else ()),
    }
    if (
        "out" in given
        and Path(given["out"]).exists()
        and "rewind" in flags
        and "resume" not in flags
    ):
        dropped |= {"out", "resume"}
    given = {key: value for key, value in given.items() if key in flags or key not in dropped}
    for key, why in (("replay", "a replay plays nothing"), ("reuse", "each try must ask anew")):
        if key in given:
            raise Refusal(f"a rewind cannot {key} a run, since {why}. Drop one of them.")
    if gates := [key for key in ("fail_under", "baseline") if key in given]:
        fix = (
            f"Drop --taubench-{gates[0].replace('_', '-')}"
            if gates[0] in flags
            else f"Add --taubench-no-gate, to set the config's {gates[0]} aside"
        )
        raise Refusal(
            "a gate cannot judge a rewind, which picks failures and gives each a second try. "
            f"{fix}, and gate a whole run afterwards."
        )
    return given


def names_download(data: str) -> bool:
    return data == "v1.0.1" or "@" in data or "://" in data


def _require_no_null_limit(given: Json) -> None:
    """Refuse a null limit, since a template's unfilled blank must not remove a gate."""
    for key in _LIMITS:
        if key in given and given[key] is None:
            raise Refusal(f"{key} is null in the config. Give it a value, or remove the key.")


def remember_keys_in(environ: Mapping[str, str]) -> None:
    for name, value in environ.items():
        if is_key_variable(name):
            remember(value)


def _load_config(source: str | None, cwd: Path) -> tuple[Json, Path | None]:
    if source is None:
        return {}, None
    if is_inline(source):
        path = None
        config = parse_inline(source, "the inline config")
    else:
        path = cwd / Path(values.text("config", source)).expanduser()
        config = read_config(path)
    values.table("config", config, CONFIG_KEYS)
    given = {key: value for key, value in config.items() if value is not None or key in _LIMITS}
    # Any other empty value is refused as it is parsed.
    if given.get("sample_ids") == []:
        del given["sample_ids"]
    return _with_absolute_paths(given, path.parent if path else cwd), path


def _with_absolute_paths(given: Json, folder: Path) -> Json:
    result = dict(given)
    for option in OPTIONS:
        if option.is_path and given.get(option.key) is not None:
            written = values.text(option.key, given[option.key])
            path = str(folder / os.path.expanduser(written))  # noqa: PTH111 (pathlib's may raise)
            result[option.key] = _data_source(written, path) if option.key == "data" else path
    return result


def _data_source(written: str, as_path: str) -> str:
    if login := re.search(r"://(?:[^/@:]*:)?([^/@]*)@", written):
        remember(login[1])
    if names_download(written) and not os.path.isdir(as_path):  # noqa: PTH112 (pathlib's may raise)
        return written
    return as_path


def _model_fields(
    config: Json, environ: Mapping[str, str], flags: Mapping[str, Any]
) -> dict[ModelRole, ModelFields]:
    models = {}
    for role, key in ROLE_KEYS.items():
        single_fields = {name: flags.get(f"{key}.{name}") for name in ("base_url", "api_protocol")}
        from_flags = [flags.get(key), single_fields]
        models[role] = merged_fields(role, config.get(key), environ, from_flags)
    in_config, in_flag = (by_name(source.get(OTHER_MODELS)) for source in (config, flags))
    for name in in_config | in_flag:
        role = other_role(name)
        models[role] = merged_fields(role, in_config.get(name), environ, [in_flag.get(name)])
    remember_header_keys(list(models.values()))
    return models


def _built_in(agent: ModelFields) -> BuiltInAgent | None:
    return next((name for name in BUILT_IN_AGENTS if name == agent.id), None)
