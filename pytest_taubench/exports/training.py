"""Choosing the rows of training data, and counting what is left out."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench.data.catalogue import TRAIN, Splits, train_ids
from pytest_taubench.exports.chats import (
    Chat,
    LeftOut,
    chat_of,
    has_a_turn_of_the_agents,
    with_arguments_as_text,
)
from pytest_taubench.schema.manifest import PlanEntry
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.run import Run


@dataclass(frozen=True)
class ExportOptions:
    failed: bool = False
    all_splits: bool = False
    all_pairs: bool = False
    arguments_as_text: bool = False


class TrainingData:
    """Makes the rows one at a time, with at most one task's conversations in memory."""

    def __init__(
        self, run: Run, wanted: ExportOptions, splits_of: Callable[[str], Splits | None]
    ) -> None:
        """`splits_of` a domain serves a run that does not say which tasks are held out."""
        self._run, self._wanted, self._splits_of = run, wanted, functools.cache(splits_of)
        self.left_out: Counter[LeftOut] = Counter()  # trials

    def chats(self) -> Iterator[Json]:
        for record in self._measured():
            if not (_has_passed(record) or self._wanted.failed):
                self.left_out[LeftOut.FAILED] += 1
            elif chat := self._chat(record):
                if has_a_turn_of_the_agents(chat):
                    about: Json = {"test": record.name, "reward": record.reward}
                    about["passed"] = _has_passed(record)  # which a failed check also denies
                    yield {"messages": self._written(chat.messages), "tools": chat.tools} | about
                else:
                    self.left_out[LeftOut.NO_TURN] += 1

    def pairs(self) -> Iterator[Json]:
        by_task: dict[TaskKey, list[TrialRecord]] = defaultdict(list)
        for record in self._measured():
            by_task[record.key.task].append(record)
        for records in by_task.values():
            outcomes = set(map(_has_passed, records))
            if len(outcomes) == 1:
                lack = LeftOut.NO_FAILURE if True in outcomes else LeftOut.NO_PASS
                self.left_out[lack] += len(records)
            else:
                yield from self._pairs_among(list(filter(None, map(self._chat, records))))

    def _pairs_among(self, chats: list[Chat]) -> Iterator[Json]:
        """Pair each failure with the pass that it follows furthest."""
        passes = [chat for chat in chats if _has_passed(chat.record)]
        for failure in (chat for chat in chats if not _has_passed(chat.record)):
            partings = [_Parting.of(each, failure) for each in passes]
            usable = [each for each in partings if each.is_a_choice]
            if not usable:
                self.left_out[LeftOut.NO_PARTING if passes else LeftOut.NO_PASS] += 1
                continue
            best = max(usable, key=lambda each: (each.is_the_agents, each.shared))
            if best.is_the_agents or self._wanted.all_pairs:
                yield self._pair(best)
            else:
                self.left_out[LeftOut.PARTED_BY_ANOTHER] += 1

    def _pair(self, parting: "_Parting") -> Json:
        passed, failed, shared = parting.passed, parting.failed, parting.shared
        return {
            "prompt": self._written(passed.messages[:shared]),
            "chosen": self._written(passed.messages[shared:]),
            "rejected": self._written(failed.messages[shared:]),
            "tools": passed.tools,
            "chosen_test": passed.record.name,
            "chosen_reward": passed.record.reward,
            "rejected_test": failed.record.name,
            "rejected_reward": failed.record.reward,
        }

    def _measured(self) -> Iterator[TrialRecord]:
        for entry in self._run.manifest.plan:
            held_out = False if self._wanted.all_splits else self._is_held_out(entry)
            record = self._run.records.get(entry.key)
            if record and record.is_measured and not record.prompts:  # which no flag would mend
                self.left_out[LeftOut.NO_PROMPT] += 1
            elif held_out is not False:
                self.left_out[LeftOut.HELD_OUT if held_out else LeftOut.SPLIT_UNKNOWN] += 1
            elif record and record.is_measured:
                yield record
            else:
                self.left_out[LeftOut.NOT_MEASURED] += 1

    def _is_held_out(self, entry: PlanEntry) -> bool | None:
        if entry.held_out is not None:
            return entry.held_out
        if self._run.manifest.config.task_split.lower() == TRAIN:
            return False
        if (splits := self._splits_of(entry.domain)) is None:
            return None
        ids = train_ids(splits)
        return ids is not None and entry.task_id not in ids

    def _chat(self, record: TrialRecord) -> Chat | None:
        chat = chat_of(self._run, record)
        if isinstance(chat, LeftOut):
            self.left_out[chat] += 1
            return None
        return chat

    def _written(self, messages: list[Json]) -> list[Json]:
        as_text = self._wanted.arguments_as_text
        return list(map(with_arguments_as_text, messages)) if as_text else messages


@dataclass(frozen=True)
class _Parting:
    passed: Chat
    failed: Chat
    shared: int  # the number of first messages

    @classmethod
    def of(cls, passed: Chat, failed: Chat) -> "_Parting":
        both = list(zip(passed.messages, failed.messages, strict=False))
        shared = next((n for n, (one, other) in enumerate(both) if one != other), len(both))
        return cls(passed, failed, shared)

    @property
    def is_a_choice(self) -> bool:
        """Whether both have one prompt, and each goes on from where they part."""
        shorter = min(len(self.passed.messages), len(self.failed.messages))
        return 0 < self.shared < shorter and self.passed.tools == self.failed.tools

    @property
    def is_the_agents(self) -> bool:
        return bool(self.passed.messages[self.shared]["role"] == "assistant")


def _has_passed(record: TrialRecord) -> bool:
    return record.correct and not record.failed_checks
