"""Every request of one trial passes here: it is answered from an earlier run or asked, and kept."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import ApiProtocol
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.asking.relay import relay
from pytest_taubench.llm.asking.side_requests import is_paid_for, send_aside
from pytest_taubench.llm.exchange import HttpRequest, Reply, Request, Tokens
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.reuse import answers
from pytest_taubench.reuse.clock import clock_of, stamp_in
from pytest_taubench.reuse.kept import KeptExchanges
from pytest_taubench.reuse.renaming import results_in
from pytest_taubench.reuse.requests import (
    Digester,
    Section,
    digest_of,
    in_any_order,
    sections_of,
    sections_of_relayed,
    sections_of_search,
    sections_of_side_request,
)
from pytest_taubench.reuse.server_state import ServerState
from pytest_taubench.reuse.steps import steps_of
from pytest_taubench.reuse.stored_replies import EarlierTrial, NoEarlierTrial, StoredReplies
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.conversation import Annotation, Turn
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.exchanges import Answer, Exchange, Part
from pytest_taubench.schema.record import is_correct
from pytest_taubench.schema.reuse import Difference, TrialReuse
from pytest_taubench.schema.roles import ModelRole

Ranking = list[tuple[str, float]]  # each document's id and score


class ExchangeLog:
    def __init__(self, domain: Domain, meter: Meter) -> None:
        self.turns: Callable[[], list[Turn]] = list  # of the conversation, so far
        self.truncated_texts: set[str] = set()  # of the replies that a token limit cut off
        self._meter, self._variation = meter, Variation.of(domain)
        self._digester, self._server_state = Digester(self._variation), ServerState()
        self._kept = KeptExchanges()
        self._started = time.time()
        self._lock = threading.Lock()  # own agents and rerankers ask on several threads
        self._stored: StoredReplies | None = None
        self._reuse: TrialReuse | None = None  # unless the run reuses nothing
        self._reuses_a_pass = False

    def reuse(self, earlier: EarlierTrial | NoEarlierTrial) -> None:
        self._reuse = TrialReuse()
        if isinstance(earlier, NoEarlierTrial):
            self._asks(lambda: Difference(kind=earlier.lack, before=earlier.detail))
        else:
            self._reuse.of = earlier.exchanges.conversation_digest
            self._reuses_a_pass = is_correct(earlier.reward)
            self._stored = StoredReplies(earlier, self._variation, lambda: self.turns())

    def carry_on(self, saved: Annotation, *, judging_again: bool) -> None:
        """Take up what an earlier session of this run played, and left to be graded."""
        again: ModelRole | None = "judge" if judging_again else None
        self._kept = KeptExchanges.of(saved.exchanges, without=again)
        self._reuse = saved.reuse and saved.reuse.model_copy()
        if saved.reuse:
            self._meter.saved = {role: n for role, n in saved.reuse.saved.items() if role != again}

    # Asking

    def complete(self, model: ChatModel, request: Request, with_reasoning: Request) -> Reply:
        """Answer a request of ours. The reasoning follows from the replies, so is not compared."""
        sections = sections_of(model.endpoint, request)
        if model.endpoint.role == "judge":
            sections.insert(-1, in_any_order(request.messages[-1]["content"], self._variation))
        return self._exchange(
            model,
            sections,
            ask=lambda: model.complete(with_reasoning, self._meter),
            keep=answers.of_reply,
            restore=answers.as_reply,
            may_change=request.is_the_agents,
        )

    def relay(
        self, model: ChatModel, protocol: ApiProtocol, request: HttpRequest, *, is_first: bool
    ) -> Reply:
        """Answer a request that an own agent wrote."""
        endpoint, body = model.endpoint, self._server_state.spelt_out(request.body)
        whole = replace(request, body=body)

        def ask() -> Reply:
            sent = whole if endpoint.role in self._meter.saved else request
            return relay(model, protocol, sent, self._meter, is_first=is_first)

        reply = self._exchange(
            model,
            sections_of_relayed(endpoint, protocol, whole),
            ask,
            keep=answers.of_relayed if answers.can_be_given_again(body) else lambda _: None,
            restore=lambda answer: answers.as_relayed(answer, endpoint, protocol, body),
        )
        if protocol == "openai-responses" and reply.raw:
            self._server_state.add(body, reply.raw)
        return reply

    def relay_aside(self, model: ChatModel, request: HttpRequest) -> Reply:
        """Answer an own agent's request that brings no turn."""
        return self._exchange(
            model,
            sections_of_side_request(model.endpoint, request),
            ask=lambda: send_aside(model, request, self._meter),
            keep=answers.of_side_reply,
            restore=answers.as_reply,
            is_free=not is_paid_for(request),
            embedder=request.embedder,
        )

    def search(
        self, model: ChatModel, search: Json, rank: Callable[[], tuple[Ranking, Tokens]]
    ) -> Ranking:
        """Rank documents with an embedder. The vectors are too large to keep, so the result is."""

        def ask() -> Reply:
            ranking, tokens = rank()
            return Reply(native=ranking, tokens=tokens)

        reply = self._exchange(
            model,
            sections_of_search(model.endpoint, search),
            ask,
            keep=lambda reply: Answer(ranking=list(map(list, reply.native))),
            restore=lambda answer: Reply(native=list(map(tuple, answer["ranking"]))),
            embedder=model.endpoint.id,
        )
        return list(reply.native)

    def note_own_client(self) -> None:
        """Note that an own agent may have asked a model by itself."""
        with self._lock:
            self._asks(lambda: Difference(kind="own_client", role="agent"))

    def _exchange(
        self,
        model: ChatModel,
        sections: list[Section],
        ask: Callable[[], Reply],
        keep: Callable[[Reply], Answer | None],
        restore: Callable[[Answer], Reply],
        may_change: bool = False,
        is_free: bool = False,
        embedder: str | None = None,
    ) -> Reply:
        role = model.endpoint.role
        with self._lock:
            parts = self._digester.parts(role, sections, may_change=may_change)
            stored = self._stored_answer(model, sections, parts)
        if stored:
            self._meter.time_left(role, 0)
            self._keep(role, parts, stored.answer, stored.tokens)
            reply = self._given_again(model, stored, restore, dict(sections)["params"])
            if not is_free and (reply.tokens or stored.answer.get("status", 200) == 200):
                self._meter.count_reused(role, reply.tokens, reply.cost, embedder)
        else:
            try:
                reply = ask()
            except TrialError as error:
                self._keep(role, parts, answers.of_rejection(error, model.endpoint), None)
                raise
            self._keep(role, parts, keep(reply), answers.stored_tokens(reply.tokens))
        if reply.truncated and reply.text:
            self.truncated_texts.add(reply.text.strip())
        return reply

    def _stored_answer(
        self, model: ChatModel, sections: list[Section], parts: list[Part]
    ) -> Exchange | None:
        role, stored = model.endpoint.role, self._stored
        if stored is None:
            return None
        if not model.endpoint.may_be_reused:
            self._asks(lambda: Difference(kind="no_version", role=role))
            return None
        found = stored.take(role, parts)
        if not found and role == "judge" and self._reuse and not self._reuse.has_asked:
            found = stored.take_for_reordered_calls(parts)
        if not found:
            self._asks(lambda: stored.difference(role, sections, parts))
        return found

    def _asks(self, describe: Callable[[], Difference]) -> None:
        """Note that a model is asked and, the first time, why."""
        if self._reuse and not self._reuse.has_asked:
            self._reuse.has_asked = True
            self._reuse.difference = describe().model_copy(update={"turn": len(self.turns())})

    def _given_again(
        self, model: ChatModel, stored: Exchange, restore: Callable[[Answer], Reply], params: Any
    ) -> Reply:
        if stored.answer.get("is_rejection"):
            raise answers.as_error(stored.answer, model.endpoint)
        reply = restore(stored.answer)
        reply.tokens = answers.as_tokens(stored.tokens)
        reply.cost = model.cost_of(reply.tokens, params)
        return reply

    def _keep(
        self, role: ModelRole, parts: list[Part], answer: Answer | None, tokens: Json | None
    ) -> None:
        if answer is not None:
            with self._lock:
                self._kept.add(role, parts, answer, tokens)

    # What is stored

    @property
    def has_words_that_may_vary(self) -> bool:
        return bool(self._variation.words_in(*results_in(self.turns())))

    def finish(self, reward: float, second_play: list[str] | None) -> None:
        """Name the graded conversation. `second_play` has its calls' results on a new backend."""
        kept, stored, turns = self._kept, self._stored, self.turns()
        kept.new_ids = self._variation.new_ids(results_in(turns), second_play)
        steps = steps_of(turns, self._variation.without_noise)
        kept.conversation_digest = digest_of([[*map(sorted, steps)], reward, kept.last_parts()])
        if stored and self._reuse and not self._reuse.has_asked:
            self._reuse.difference = stored.change_in_the_whole(reward)
            if self._reuse.difference is None:
                kept.conversation_digest = self._reuse.of

    @property
    def took_a_change_for_an_id(self) -> bool:
        """Whether grading has shown that a word in the place of a new id is always the same."""
        paired = self._stored.renaming.taken_for_new_ids if self._stored else set()
        return bool(self.conversation_digest and paired - self._kept.new_ids.keys())

    @property
    def turns_shared_with_a_pass(self) -> int:
        """The number of first turns that were reused from a conversation which passed."""
        difference = self._reuse.difference if self._reuse and self._reuses_a_pass else None
        return (difference and difference.turn) or 0

    @property
    def conversation_digest(self) -> str | None:
        return self._kept.conversation_digest

    def outcome(self) -> TrialReuse | None:
        return self._reuse and self._reuse.model_copy(update={"saved": self._meter.saved})

    def document(self) -> Json:
        """Write the `Exchanges` to store."""
        words = self._variation.words_in(*results_in(self.turns()))
        with self._lock:
            if not self._kept.clock and any(map(stamp_in, words)):
                self._kept.clock = clock_of(self.turns(), self._started)
            return self._kept.document()
