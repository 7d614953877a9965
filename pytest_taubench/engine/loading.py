"""Importing tau2 quietly, and pointing it at the data."""

import contextlib
import importlib
import os
import sys
import warnings
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench.engine.inspection.installed import INSTALL
from pytest_taubench.engine.shortcuts.imports import deferring_imports

# tau2 silences this at import. Raised as an error inside a tool, it would change a reward.
SERIALIZER_WARNING = "Pydantic serializer warnings"
_MODULES = ("tau2.registry", "tau2.evaluator.evaluator", "tau2.orchestrator.orchestrator")


def import_engine(*, shortcuts: bool) -> None:
    # Otherwise importing reads a .env file into the environment, and fetches a price list.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    users_choice = os.environ.get("PYTHON_DOTENV_DISABLED", "")
    os.environ["PYTHON_DOTENV_DISABLED"] = users_choice or "1"
    deferring = deferring_imports() if shortcuts else contextlib.nullcontext()
    try:
        with warnings.catch_warnings(action="ignore"), deferring:
            from loguru import logger

            logger.disable("tau2")
            for name in _MODULES:
                importlib.import_module(name)
    except ImportError as error:
        fix = "Run: pip install audioop-lts" if error.name == "audioop" else INSTALL
        raise Refusal(f"tau2 cannot be imported: {error}. {fix}") from None
    finally:
        # Emptied, not deleted: the preflight's threads may be going through the environment.
        os.environ["PYTHON_DOTENV_DISABLED"] = users_choice


def point_at(data: Path) -> None:
    """Move all of tau2's paths to this data. It fixes them at import, maybe a conftest's."""
    old = sys.modules["tau2.utils.utils"].DATA_DIR
    if old == data:
        return
    holders = [
        vars(module) for name, module in sys.modules.copy().items() if name.startswith("tau2.")
    ]
    retrieval = sys.modules.get("tau2.domains.banking_knowledge.retrieval")
    holders += map(vars, getattr(retrieval, "RETRIEVAL_VARIANTS", {}).values())
    for holder in holders:
        for name, value in holder.copy().items():
            if isinstance(value, Path) and value.is_relative_to(old):
                holder[name] = data / value.relative_to(old)
