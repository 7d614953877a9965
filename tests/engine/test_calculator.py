import warnings

from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.engine.patches.calculator import bounded_eval


@given(st.text("0123+-*/(). ", max_size=7))
def test_the_calculator_agrees_with_eval(expression):
    def result(evaluate):
        try:
            return evaluate(expression, {"__builtins__": None}, {})
        except Exception as error:
            return type(error)

    with warnings.catch_warnings(action="ignore"):
        assert result(bounded_eval) == result(eval)
