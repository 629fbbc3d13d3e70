"""Write answers as a folder of Parquet, from the executors. Earlier answers stay until the new ones are whole."""

from __future__ import annotations

import shutil
import uuid
from pathlib import Path

from pyarrow.parquet import read_schema, read_table
from pyspark.sql import DataFrame, functions

from classrep.errors import ClassrepError, option
from classrep.spark.storage import is_uri

# The answers of every task have one of these.
_ANSWER_COLUMNS = frozenset(["familiarity", "probabilities"])


def check_answer_folder(output: str, *, force: bool) -> None:
    """Replacing a folder deletes it, so it may only be one of earlier answers."""
    if is_uri(output) or not (folder := Path(output)).exists():
        return
    if not force:
        raise ClassrepError(f"{output} already exists. Choose another name, or pass {option('force')} to replace it.")
    tables = _tables(folder)
    others = [path for path in folder.glob("*") if path not in tables and not _is_bookkeeping(path)]
    if others or not tables or _ANSWER_COLUMNS.isdisjoint(read_schema(tables[0]).names):
        raise ClassrepError(f"{output} isn't a folder of earlier answers, so it won't be replaced. Choose another.")


def write_answers(answers: DataFrame, output: str, *, rows: int) -> int:
    """Write a frame of so many `rows`, and give its number of errors. A path with no scheme is on this machine.

    They are counted from what was written, since a retried task would count twice in an accumulator.
    """
    if is_uri(output):
        answers.write.parquet(target := output.replace("s3://", "s3a://", 1))
        return int(answers.sparkSession.read.parquet(target).agg(functions.count("error")).collect()[0][0])
    folder, mark = Path(output).resolve(), uuid.uuid4().hex[:8]
    draft, old = (folder.with_name(f"{folder.name}-{role}-{mark}") for role in ("draft", "old"))
    try:
        # With no scheme, Spark would write to `fs.defaultFS`. Hadoop takes what follows one as it is, unescaped.
        answers.write.parquet(f"file:///{draft.as_posix().lstrip('/')}")
        written = errors = 0
        for table in _tables(draft):
            column = read_table(table, columns=["error"])["error"]
            written, errors = written + len(column), errors + len(column) - column.null_count
        if written != rows:
            raise ClassrepError(
                f"Only {written:,} of {rows:,} answers reached this machine, as Spark's own machines don't share the "
                f"folder {folder.parent}. {output} is unchanged. Write to a shared folder, or to a URI."
            )
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return errors


def _tables(folder: Path) -> list[Path]:
    return list(folder.glob("part-*.parquet"))


def _is_bookkeeping(path: Path) -> bool:
    """Whether Spark or a file manager left this. A photo such as `_DSC0001.JPG` mustn't pass for it."""
    names = ("_SUCCESS", "_committed_", "_started_", ".DS_Store")
    return path.is_file() and (path.suffix == ".crc" or path.name.startswith(names))
