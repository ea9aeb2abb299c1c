"""Puts a request to a model in batches, and asks again about what it left out."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from knowable.findings import Text
from knowable.progress import announce

from .cache import Cache
from .documents import Names
from .endpoint import Conversation, Endpoint, UnreachedError
from .replies import Answers, read_reply
from .request import INSTRUCTIONS, Described, Request, batches, reply_schema

# Enough to halve a batch down to one column. A model that says nothing of use for longer never will.
_MOST_FRUITLESS_REPLIES = 8
# One batch may trip a server up. Two in a row mean that it is down.
_MOST_FAILURES = 2


class _Batch(NamedTuple):
    columns: list[Described]
    is_last_try: bool = False


def ask(endpoint: Endpoint, request: Request) -> Answers:
    cache, answers = Cache(endpoint, request), Answers()
    for column in request.columns:
        if spec := cache.get(column):
            answers.bins[column["name"]] = spec
    new = [column for column in request.columns if column["name"] not in answers.bins]
    with closing(Conversation(endpoint)) as conversation:
        for batch, read in _replies(conversation, request, new):
            cache.add((one, read.bins[one["name"]]) for one in batch if one["name"] in read.bins)
            answers.bins |= read.bins
            answers.unknown += read.unknown
            answers.failure = read.failure or answers.failure
    if not cache.is_writable:
        says = (
            "The answers could not be cached. Set KNOWABLE_CACHE to a folder that may be written."
        )
        answers.notes.append(Text(says))
    return answers


def _replies(
    conversation: Conversation, request: Request, columns: list[Described]
) -> Iterator[tuple[list[Described], Answers]]:
    """The columns of each request that is made, with what came of it."""
    endpoint, names = conversation.endpoint, Names(request.all_names)
    waiting = deque(map(_Batch, batches(columns)))
    answered = fruitless = failures = 0
    while waiting and fruitless < _MOST_FRUITLESS_REPLIES and failures < _MOST_FAILURES:
        batch = waiting.popleft()
        asked = [column["name"] for column in batch.columns]
        announce(f"Asking {endpoint.model}: {answered:,} of {len(columns):,} columns sorted")
        try:
            reply = conversation.ask(
                INSTRUCTIONS, request.document(batch.columns), reply_schema(asked)
            )
        except UnreachedError as error:
            failures = failures + 1 if error.may_pass else _MOST_FAILURES
            yield batch.columns, Answers(failure=str(error))
            continue
        read = read_reply(reply.text, asked, names, endpoint.without_keys)
        yield batch.columns, read
        answered, failures = answered + len(read.bins), 0
        fruitless = 0 if read.bins else fruitless + 1
        waiting.extendleft(reversed(_to_ask_again(batch, read, too_long=reply.too_long)))


def _to_ask_again(batch: _Batch, read: Answers, *, too_long: bool) -> list[_Batch]:
    left = [column for column in batch.columns if column["name"] not in read.bins]
    if not left:
        return []
    if read.bins:
        return [_Batch(left)]
    if too_long and len(left) > 1:
        half = len(left) // 2
        return [_Batch(left[:half]), _Batch(left[half:])]
    return [] if batch.is_last_try else [_Batch(left, is_last_try=True)]
