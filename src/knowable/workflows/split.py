"""Give the examples a split that honours the claim."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import narwhals as nw
import numpy as np
import pyarrow as pa

from knowable.errors import InputError
from knowable.findings import Identifier, Name, Share, Text, in_words
from knowable.findings.disclosure import Disclosure
from knowable.findings.small_cells import HIDDEN
from knowable.output import refuse_input
from knowable.progress import announce
from knowable.reports.page import printable
from knowable.sources.files.edits import Edit
from knowable.sources.files.rewriting import is_rewritten, rewrite
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.sources.writing import check_writable, is_text, write_table
from knowable.splitting.external import external_sets_of
from knowable.splitting.planner import SET_ASIDE, SPANNING, USUAL_TEST_SIZE
from knowable.stats.survival import Survival
from knowable.stats.targets import Target
from knowable.stats.variables import Ints, Mask
from knowable.study import Claim, Location, StudyKeys, StudyOrTable, as_study
from knowable.study.roles_by_value import refuse_labels_by_position
from knowable.tables import Data
from knowable.tables.in_memory import each_target, unit_numbers
from knowable.tables.sides import MOST_FOLDS
from knowable.tables.sites import site_name, sites_of, too_few_sites
from knowable.tables.typed_export import typed_rows
from knowable.workflows.planning import plan_split
from knowable.workflows.privacy import guarded, shown_notes, shown_parts
from knowable.workflows.user_frames import edited_pandas


@dataclass(frozen=True, repr=False)
class Partition:
    """The split that `split` made."""

    examples: Any
    """Every row in its order, with the split column, as the kind of frame that was given."""
    column: str
    claim: str
    sides: Mapping[str, int | None]
    """None for a count that the All of Us rule hides."""
    set_aside: Mapping[str, int | None]
    """The rows labelled `excluded`, by reason."""
    summary: tuple[Text, ...]
    _sites: Mapping[str, tuple[Name | Identifier, ...]] = field(default_factory=dict)

    @property
    def sites(self) -> dict[str, tuple[str, ...]]:
        """Under the claim `new-sites`, the sites on each side. Empty under the All of Us rule."""
        return {side: tuple(site.text for site in sites) for side, sites in self._sites.items()}

    def to_dict(self) -> dict[str, Any]:
        """The summary as the command prints it in JSON."""
        counts = {"sides": dict(self.sides), "set_aside": dict(self.set_aside)}
        page = {"format": 1, "claim": self.claim, "column": self.column, **counts}
        view = Disclosure(show_ids=False)
        sites = {side: list(map(view.cell, held)) for side, held in self._sites.items()}
        return page | {"sites": sites} if sites else page

    def __repr__(self) -> str:
        return "\n".join(printable(in_words(line)) for line in self.summary)


def split(
    data: StudyOrTable,
    output: Location | None = None,
    *,
    folds: int | None = None,
    test_size: float | None = None,
    validation_size: float = 0,
    cluster_column: str | None = None,
    seed: int = 0,
    **declared: Unpack[StudyKeys],
) -> Partition:
    """Split the examples into train and test, or into `folds`, and write them to `output` if given.

    By default a fifth of the rows are for testing. Under the claim `new-sites`, each site is a fold
    unless `folds` or `test_size` asks otherwise. The rows of an external set keep their side.
    No row is removed or changed: one that can be on no side is labelled `excluded`.
    `cluster_column` names a further column, which numbers the sets of rows that were kept whole.
    For images, `output` is a manifest, or with no ending a folder of links as `SIDE/CLASS/`.

    Example, on the files that `demo` writes:
        >>> knowable.split("knowable-demo/leaky.toml", test_size=0.25).sides
        {'train': 1236, 'test': 411}
    """
    refuse_labels_by_position(output, "split")
    has_sizes = test_size is not None or validation_size
    if folds is not None and has_sizes:
        raise InputError(
            "Give either --folds, or --test-size and --validation-size. Folds are equal."
        )
    shares = _shares(folds, USUAL_TEST_SIZE if test_size is None else test_size, validation_size)
    study = as_study(data, **declared)
    # Only images can be written as a folder, and whether these are images is not known yet.
    is_file = output is not None and Path(output).suffix and not Path(output).is_dir()
    if output is not None and is_file and not is_rewritten(Path(output)):
        check_writable(Path(output))
    with guarded(study):
        loaded = load_data(study, seed=seed)
        if output is not None:
            refuse_input(Path(output), Inputs(loaded.study))
        if study.claim is Claim.NEW_SITES and folds is None and not has_sizes:
            return _split(loaded, output, None, cluster_column, pooled=True)
        return _split(loaded, output, shares, cluster_column, pooled=folds is not None)


def _split(
    loaded: Data,
    output: Location | None,
    shares: Mapping[str, float] | None,
    cluster_column: str | None,
    *,
    pooled: bool,
) -> Partition:
    """Without `shares`, it makes as many folds as suit the study."""
    examples = loaded.examples
    existing = examples.split_column or examples.table.find("split")
    if existing and not examples.split_column:
        raise InputError(
            f"{examples.table.label} already has a column {existing.name!r}. "
            "Declare it as the split (--split) to have it replaced, or rename it."
        )
    if cluster_column and (examples.table.find(cluster_column) or cluster_column == "split"):
        raise InputError(f"The name {cluster_column!r} is taken. Choose another for the clusters.")
    announce("Splitting")
    planner, clusters, on_the_way = plan_split(loaded)
    shares, external = shares or _folds(planner.usual_folds), external_sets_of(loaded)
    sides, names = planner.sides(list(shares.values()), pooled=pooled), [*shares, *external.names]
    sides = np.where(external.rows, len(shares) + external.numbers, sides)
    labels = pa.array([*names, "excluded"]).take(np.where(sides < 0, len(names), sides))
    column = existing.name if existing else "split"
    added = {column: labels}
    if cluster_column:
        added[cluster_column] = pa.array(clusters.numbers)
    table = _saved(loaded, added, None if output is None else Path(output))
    reasons = {why: code for code, why in SET_ASIDE.items() if code in sides}
    parts = {**{name: place for place, name in enumerate(names)}, **reasons}
    shown = shown_parts(loaded.study, [int(np.sum(sides == code)) for code in parts.values()])
    counts = dict(zip(parts, shown, strict=True))
    chosen = "" if loaded.study.claim else " (assumed; declare it with --claim)"
    opening = [
        Text("Split for the claim {claim}{chosen}.", claim=planner.claim.value, chosen=chosen)
    ]
    if planner.kept_whole:
        opening.append(Text("Kept whole: {kept}.", kept=planner.kept_whole))
    on_the_way += filter(None, [planner.caution(sides)])
    sites = {}
    if planner.claim.new_sites:
        sites = {name: sites_of(loaded).names_on(sides == parts[name]) for name in names}
        on_the_way += _notes_on_sites(loaded, sides, sites)
    shown_sites = {
        side: tuple(site_name(loaded, site) for site in held)
        for side, held in sites.items()
        if not loaded.study.private
    }
    notes = shown_notes(loaded.study, [*opening, *loaded.sources.notes(), *on_the_way])
    summary = list(notes[: len(opening)])
    for name in names:
        line = _describe(loaded, name, sides == parts[name], counts[name])
        held = shown_sites.get(name)
        summary.append(Text("{line}, from {sites}", line=line, sites=held) if held else line)
    for why in reasons:
        summary.append(Text("  excluded: {n:row} with {why}", n=counts[why] or HIDDEN, why=why))
    if not reasons:
        summary.append(Text("No row was set aside."))
    summary += notes[len(opening) :]
    return Partition(
        _with_labels(loaded, table, list(added)),
        column,
        planner.claim.value,
        {name: counts[name] for name in names},
        {why: counts[why] for why in reasons},
        tuple(summary),
        shown_sites,
    )


def _saved(data: Data, added: Mapping[str, pa.Array], output: Path | None) -> pa.Table:
    """The examples with the `added` columns, of which the first is the split. They go to any `output`."""
    examples, (column, *further) = data.examples, added
    if output and is_text(output) and not is_rewritten(output):
        table = examples.table.fetch(f"FROM {examples.table.in_order}")
    else:
        table = typed_rows(examples.table, data.study.moment.zone, keep_text=True)
    if examples.split_column:
        place = examples.table.columns.index(examples.split_column)
        table = table.set_column(place, column, added[column])
    else:
        table = table.append_column(column, added[column])
    for name in further:
        table = table.append_column(name, added[name])
    if data.sources.image_examples:
        from knowable.sources.images.writing import save_split

        return save_split(data, table, column, output)
    if output and is_rewritten(output):
        edit = Edit(added={name: table[name] for name in added})
        rewrite(examples.table, edit, output, Inputs(data.study))
    elif output:
        write_table(table, output, Inputs(data.study), examples.table.delimiter)
    return table


def _notes_on_sites(
    data: Data, sides: Ints, sites: Mapping[str, tuple[str, ...]]
) -> Iterator[Text]:
    # Beside the count of excluded rows, that of their entities could give a small one away.
    if data.examples.entity and not data.study.private:
        entities = unit_numbers(data, "entity")
        if count := len(np.intersect1d(entities[sides == SPANNING], entities[sides >= 0])):
            says = (
                "{n:entity} with excluded rows, such as patients who were transferred, {n:is|are} "
                "kept on one side only."
            )
            yield Text(says, n=count)
    tested = {site for name in sites.keys() - {"train", "validation"} for site in sites[name]}
    if caution := too_few_sites(len(tested)):
        yield caution


def _folds(count: int) -> dict[str, float]:
    return {str(fold): 1 for fold in range(count)}


def _shares(folds: int | None, test: float, validation: float) -> dict[str, float]:
    if folds is not None:
        if not 2 <= folds <= MOST_FOLDS:
            raise InputError(f"The number of folds must be from 2 to {MOST_FOLDS:,}.")
        return _folds(folds)
    if not (test > 0 and validation >= 0 and test + validation < 1):
        raise InputError(
            "The test and validation sizes are shares, which must leave some rows to train on."
        )
    shares = {"train": 1 - test - validation, "validation": validation, "test": test}
    return {name: share for name, share in shares.items() if share}


def _describe(data: Data, side: str, rows: Mask, count: int | None) -> Text:
    side = f"fold {side}" if side.isdigit() else side
    if count is None:
        return Text("  {side}: {n:row}", side=side, n=HIDDEN)
    line = Text("  {side}: {n:row} ({share})", side=side, n=count, share=Share(count, len(rows)))
    # Under the All of Us rule, the sides' rates together could give away the cases on a small one.
    if not data.examples.target or data.study.private:
        return line
    targets = each_target(data)
    rates = tuple(filter(None, (_rate(one, rows, named=len(targets) > 1) for one in targets)))
    return Text("{line}, {rates}", line=line, rates=rates) if rates else line


def _rate(target: Target, rows: Mask, *, named: bool) -> Text | None:
    """How many of the rows have the event or the positive class, for a target that has one."""
    if isinstance(target, Survival):
        return Text("{rate} events", rate=Share(float(np.mean(target.event[rows] == 1))))
    if not target.is_binary or np.isnan(target.classes[1]):
        return None
    rate, positive = float(np.mean(target.y[rows] == 1)), target.variable.spell(target.classes[1])
    says = "{rate} {positive} in {name}" if named else "{rate} {positive}"
    return Text(says, rate=Share(rate), positive=Name(positive), name=Name(target.variable.name))


def _with_labels(data: Data, table: pa.Table, columns: list[str]) -> Any:
    """The user's own frame where there is one, so that its index and types survive."""
    source, library = data.study.examples.source, data.study.library
    if library == "pandas" and not isinstance(source, Mapping):
        return edited_pandas(source, {name: table[name] for name in columns})
    return nw.from_arrow(table, backend=library).to_native()
