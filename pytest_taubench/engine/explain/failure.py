"""The explanation of one failed trial."""

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.explain.causes import explain
from pytest_taubench.engine.explain.state_diff import EndState, compare_states
from pytest_taubench.engine.grade import checks_as_it_stood
from pytest_taubench.engine.stored_outputs import OutputDiffers
from pytest_taubench.schema.explanation import Explanation
from pytest_taubench.schema.faults import Fault


def explain_failure(trial: TrialContext, simulation: Json, fault: Fault | None) -> Explanation:
    """The reward stands even if it cannot be explained."""
    try:
        checks = checks_as_it_stood(trial, simulation)
        state = compare_states(trial, simulation)
        return explain(trial.definition, simulation, checks, state, fault)
    except (OutputDiffers, Exception) as error:
        trial.meter.note(f"the end state could not be compared ({type(error).__name__})")
    return explain(trial.definition, simulation, simulation["reward_info"], EndState(), fault)
