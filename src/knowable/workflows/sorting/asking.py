"""Puts a request to a model in batches, and asks again about what it left out."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from knowable.findings import Text
from knowable.progress import announce

from .cache import Cache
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
    waiting = deque(map(_Batch, batches(new)))
    conversation, fruitless, failures = Conversation(endpoint), 0, 0
    while waiting and fruitless < _MOST_FRUITLESS_REPLIES and failures < _MOST_FAILURES:
        batch = waiting.popleft()
        names = [column["name"] for column in batch.columns]
        announce(f"Asking {endpoint.model}: {len(answers.bins)} of {len(request.columns)} sorted")
        try:
            reply = conversation.ask(
                INSTRUCTIONS, request.document(batch.columns), reply_schema(names)
            )
        except UnreachedError as error:
            answers.failure = str(error)
            failures = failures + 1 if error.may_pass else _MOST_FAILURES
            continue
        read = read_reply(reply.text, names, request.all_names, endpoint.without_keys)
        cache.add(
            (one, read.bins[one["name"]]) for one in batch.columns if one["name"] in read.bins
        )
        answers.bins |= read.bins
        answers.unknown += read.unknown
        fruitless, failures = 0 if read.bins else fruitless + 1, 0
        waiting.extendleft(reversed(_to_ask_again(batch, read, too_long=reply.too_long)))
    if not cache.is_writable:
        says = (
            "The answers could not be cached. Set KNOWABLE_CACHE to a folder that may be written."
        )
        return replace(answers, notes=[Text(says)])
    return answers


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
