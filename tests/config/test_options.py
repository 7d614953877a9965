import dataclasses
import json
from pathlib import Path

import pydantic
import pytest

from pytest_taubench.config.options import GATE_OPTIONS, OPTIONS, RUN_OPTIONS
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.config.settings import Gates
from pytest_taubench.llm.exchange import without_nones

GIVEN = {
    "category": ["retail", "airline"],
    "sample_ids": ["1"],
    "trials": 3,
    "shard": "2/8",
    "timeout": 1.5,
    "budget": "5,000 tokens",
    "no_shortcuts": True,
    "fail_under": ["retail:pass^2=0.5"],
    "allow_errors": "1%",
}


def resolve(config):
    return resolve_settings({"config": json.dumps(config)}, {}, Path())


def test_no_flag_or_key_is_declared_twice():
    assert (
        len({each.flag for each in OPTIONS}) == len({each.key for each in OPTIONS}) == len(OPTIONS)
    )


def test_what_is_stored_reads_back_as_the_same_settings():
    settings = resolve(GIVEN)
    assert settings.public().items() >= GIVEN.items()
    assert resolve(without_nones(settings.public())) == settings
    assert Gates.parse(settings.gates.public()) == settings.gates


def test_each_default_that_the_help_names_is_the_real_one():
    settings = resolve({})
    for holder, options in ((settings, RUN_OPTIONS), (settings.gates, GATE_OPTIONS)):
        for option in options:
            default = getattr(holder, option.key)
            if "(default: " in option.help and isinstance(default, str | int | float):
                written = option.help.partition("(default: ")[2].removesuffix(")")
                assert option.parse(option.key, written) == default, option.flag


def test_settings_are_frozen_and_keep_their_types():
    settings = resolve({})
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.trials = 2
    with pytest.raises(pydantic.ValidationError):
        dataclasses.replace(settings, built_in="sage")
