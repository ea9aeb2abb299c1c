"""The files that no output may land on: all that the study names, whether or not they were read."""

from dataclasses import dataclass
from pathlib import Path

from knowable.sources.files import is_read_with, matching_files
from knowable.sources.presets.omop_files import is_cdm_table
from knowable.study import Study


@dataclass(frozen=True)
class Inputs:
    study: Study

    def __call__(self, output: Path) -> bool:
        return any(self._covers(named, output) for named in self.study.named_files)

    def _covers(self, named: Path, output: Path) -> bool:
        if named.is_file():
            return output.exists() and output.samefile(named)
        omop, meds = self.study.omop, self.study.meds
        # A layout's folder holds its tables by their names, and may hold other things too.
        if omop and named in (omop.source, omop.vocabulary):
            if not output.resolve().is_relative_to(named.resolve()):
                return False
            parts = output.resolve().relative_to(named.resolve()).parts
            return bool(parts) and is_cdm_table(parts[0])
        if meds and named == meds.source:
            folders = ("data", "labels", "metadata")
            return any(self._covers(named / folder, output) for folder in folders)
        if output.exists() and any(output.samefile(file) for file in matching_files(named)):
            return True
        # A new file in a source's folder would be read as part of that source from then on.
        return is_read_with(named, output)
