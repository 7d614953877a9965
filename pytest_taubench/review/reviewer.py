"""Asking the reviewer, within a budget, and never for what the run folder already holds."""

import concurrent.futures
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.threads import in_thread
from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.exchange import Reply, Request, Tokens
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.prices import price
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.review.questions import Question
from pytest_taubench.schema.faults import REJECTIONS
from pytest_taubench.schema.review import Review
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage, sum_usage
from pytest_taubench.store.reviews import read_reviews, save_review

_ASKS = 2
_CHARACTERS_PER_TOKEN = 3  # of JSON with many ids. Prose has about 4.
_TOKENS_OF_A_REPLY = 500

Subject = TrialKey | None  # None for the run as a whole


class OverBudget(Exception):
    """The budget does not cover the next request."""


@dataclass(frozen=True)
class Outcome:
    subject: Subject
    review: Review | None
    problem: str | None = None  # for which the server turned this one request down


class Reviewer:
    def __init__(self, model: ChatModel, folder: Path, budget: Budget | None) -> None:
        self.spent = RoleUsage()
        self.stop_reason: str | None = None
        self._model, self._folder, self._budget = model, folder, budget
        self._changed = threading.Condition()
        self._counted = self._reserved = 0.0  # in the budget's unit
        self._overrun = 1.0  # the most that a request has taken, as a multiple of its estimate

    def stored(self, subject: Subject, question: Question) -> Review | None:
        wanted = self._digest(question)
        return next((r for r in read_reviews(self._folder, subject) if r.digest == wanted), None)

    def estimate(self, question: Question) -> RoleUsage:
        tokens = Tokens(question.characters // _CHARACTERS_PER_TOKEN, _TOKENS_OF_A_REPLY)
        cost = price(tokens, self._model.traits.pricing)
        return RoleUsage(requests=1, tokens=tokens.input + tokens.output, cost=cost)

    def review_all(
        self, questions: dict[Subject, Callable[[], Question]], at_once: int
    ) -> Iterator[Outcome]:
        """Give each outcome once it is stored. After a stop, those in flight still finish."""
        waiting = list(questions)
        in_flight: set[concurrent.futures.Future[Outcome | None]] = set()
        while in_flight or (waiting and not self.stop_reason):
            while waiting and len(in_flight) < at_once and not self.stop_reason:
                subject = waiting.pop(0)
                in_flight.add(
                    in_thread(functools.partial(self._review, subject, questions[subject]()))
                )
            done, in_flight = concurrent.futures.wait(in_flight, return_when="FIRST_COMPLETED")
            yield from filter(None, (each.result() for each in done))

    def _review(self, subject: Subject, question: Question) -> Outcome | None:
        try:
            review = self.stored(subject, question) or self._ask(question)
        except OverBudget:
            self.stop_reason = self.stop_reason or f"the budget of {self._budget} is spent"
            return None
        except TrialError as error:
            if error.kind in REJECTIONS:
                return Outcome(subject, None, error.message)
            self.stop_reason = error.message
            return None
        save_review(self._folder, subject, review)  # a stored one becomes the latest again
        return Outcome(subject, review)

    def _ask(self, question: Question) -> Review:
        meter, request = Meter(), question.request
        fields: Json = {}
        for _ in range(_ASKS):
            try:
                reply = self._within_budget(question, request, meter)
            except (OverBudget, TrialError):
                if fields:  # the first reply is paid for, and so must be stored
                    break
                raise
            try:
                fields = question.read(reply.text or "")
                break
            except ValueError as error:
                fields = {"rejection": f"{error}{'; the token limit cut it off' * reply.truncated}"}
            said = {"role": "assistant", "content": (reply.text or "(empty)")[:4000]}
            told = {"role": "user", "content": f"Rejected: {fields['rejection']}. Reply again."}
            request = dataclasses.replace(request, messages=[*request.messages, said, told])
        usage, model = meter.usage["review"], self._model.endpoint.id
        return Review(model=model, digest=self._digest(question), usage=usage, **fields)

    def _within_budget(self, question: Question, request: Request, meter: Meter) -> Reply:
        estimate, own = self._amount(self.estimate(question)), Meter()
        with self._changed:
            while self._budget and self._exceeds(self._budget, estimate):
                if not self._reserved:
                    raise OverBudget
                self._changed.wait()
            reserved = estimate * self._overrun
            self._reserved += reserved
        try:
            return self._model.complete(request, own)
        finally:
            used = own.usage.get("review", RoleUsage())
            meter.usage = sum_usage([meter.usage, {"review": used}])
            taken = estimate if own.unreported else self._amount(used)
            with self._changed:
                self.spent += used
                self._counted += taken
                self._reserved = max(round(self._reserved - reserved, 9), 0.0)
                self._overrun = max(self._overrun, taken / estimate if estimate else 0)
                self._changed.notify_all()

    def _exceeds(self, budget: Budget, estimate: float) -> bool:
        if self._reserved and not self._counted:  # until one reply has shown how long they are
            return True
        return self._counted + self._reserved + estimate * self._overrun > budget.amount

    def _amount(self, usage: RoleUsage) -> float:
        return usage.tokens if self._budget and self._budget.in_tokens else usage.cost or 0.0

    def _digest(self, question: Question) -> str:
        endpoint = self._model.endpoint
        return short_digest([endpoint.id, endpoint.version, endpoint.params, question.subject])
