"""Write a folder so that it appears whole, and replaces only an earlier folder of its own kind.

The invariant: from the first commit on, the folder opens as the whole output of the last job to commit, no table
shows the files of two jobs, and a job reports success only if it committed.

On a local disk the commit is one rename (`staging`). Elsewhere it is the move of one small file (`tickets`), after
which the job's files are brought into view (`committing`).
"""

from spark_emb.publishing.folders import FolderKind, naming_failures, refuse_if_taken
from spark_emb.publishing.staging import discard_staging, has_debris
from spark_emb.publishing.tickets import read_listed

__all__ = ["FolderKind", "discard_staging", "has_debris", "naming_failures", "read_listed", "refuse_if_taken"]
