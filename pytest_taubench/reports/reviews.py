"""A model's reviews in words. Each says whose opinion it is."""

from collections.abc import Iterator

from pytest_taubench._util.text import compact, count, one_line, some_of
from pytest_taubench.reports.origins import whose
from pytest_taubench.schema.review import Review


def heading(review: Review) -> str:
    return f"in the opinion of {one_line(review.model, 100)}, which changes no score"


def opinion_lines(review: Review) -> Iterator[str]:
    if opinion := review.opinion:
        yield f"it began at turn {opinion.turn} ({one_line(whose(opinion.party))})"
        yield f"the rule: {one_line(opinion.rule, 600)}"
        yield f"a fix: {one_line(opinion.fix, 600)}"
        for each in opinion.evidence:
            yield f"turn {each.turn} says {compact(each.text, 300)}"


def cause_lines(review: Review) -> Iterator[str]:
    for each in review.causes:
        tests = one_line(some_of(each.tests, 6), 600)
        yield f"{count(len(each.tests), 'failure')}: {one_line(each.cause, 600)} ({tests})"
        yield f"  a fix: {one_line(each.fix, 600)}"
