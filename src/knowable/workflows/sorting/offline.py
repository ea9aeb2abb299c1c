"""Guesses at bins with no model: from the words of names and descriptions, and from the column checks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from knowable.checks import select_checks
from knowable.checks.needs import BINS
from knowable.engines import Column
from knowable.findings import Disclosure, Finding, Verdict
from knowable.reports import Report
from knowable.reports.page import printable
from knowable.study import ColumnSpec
from knowable.study.recipes import Bin
from knowable.tables import Data
from knowable.tables.column_names import AHEAD, PAST, hint, names_identifier
from knowable.tables.in_memory import typed
from knowable.tables.words import tokens, word_set
from knowable.workflows.audit import to_report
from knowable.workflows.judging import judge

# The last is what is left of "isn't" and "don't".
_NEGATIONS = word_set("not never no unavailable unknown cannot t")


def screen_columns(data: Data) -> Report:
    """What the checks of columns find in the data itself, whatever the study's bins say."""
    checks = [check for check in select_checks(["columns"]) if BINS not in check.needs]
    return to_report(data, judge(data, checks, heed_model=False), details=False)


def signs_by_column(report: Report) -> dict[str, list[Finding]]:
    signs = defaultdict(list)
    for finding in report.findings:
        for sign in (finding, *finding.signs):
            for name in sign.columns if sign.verdict is not Verdict.UNCHECKED else ():
                signs[name].append(sign)
    return signs


def as_remark(sign: Finding) -> str:
    """A study file is shared and committed, so it holds no more than a report that travels."""
    return f"{sign.check}: {Disclosure(show_ids=False).words(sign.says)}"


def guess_bins(
    data: Data, columns: Sequence[Column], descriptions: Mapping[str, str], report: Report
) -> dict[str, ColumnSpec]:
    """An entry for each of `columns` on which there is anything to go by."""
    signs, names = signs_by_column(report), [column.name for column in data.examples.features]
    guesses = {}
    for column in columns:
        # A scaler that saw all rows says nothing of when its column is known.
        against = [s for s in signs.get(column.name, ()) if s.needs_attention and not s.is_minor]
        if against:
            guess: tuple[Bin, str] | None = _by_sign(column, against[0])
        else:
            guess = _by_words(data, column, descriptions.get(column.name, ""), names)
        if guess:
            guesses[column.name] = ColumnSpec(bin=guess[0], why=printable(guess[1]), by="guess")
    return guesses


def _by_sign(column: Column, sign: Finding) -> tuple[Bin, str]:
    if "time" in sign.topics:
        return "future", as_remark(sign)
    # An identifier, or a campaign, may give the target away although it is known early.
    if sign.waived or "sampling" in sign.topics or names_identifier(column.name):
        return "unsure", as_remark(sign)
    return "after", as_remark(sign)


def _by_words(
    data: Data, column: Column, description: str, names: Sequence[str]
) -> tuple[Bin, str] | None:
    """The name outweighs the description, whose many words hint at more than they mean."""
    dated = typed(data, column).kind == "time"
    doubt: tuple[Bin, str] | None = None
    # A description often mentions the target without being a form of it.
    texts = (
        ("name", column.name, next(iter(data.examples.spec.labels), None)),
        ("description", description, None),
    )
    for part, text, target in texts:
        words = set(tokens(text))
        # "Not known before delivery" and "after admission, before surgery" take more than single words.
        if part == "description" and (words & _NEGATIONS or (words & PAST and "after" in words)):
            break
        if found := hint(text, target, names, dated=dated):
            why = f"Its {part} suggests {found.suggests}."
            if found.says_late:
                return "future" if words & AHEAD else "after", why
            doubt = doubt or ("unsure", why)
        elif words & PAST:
            return "before", f'Its {part} speaks of the past or of a plan: "{min(words & PAST)}".'
    return doubt
