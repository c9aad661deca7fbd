"""What every reader is asked, and the batches that it answers with.

A batch has a row for each record, in the file's order, the skipped ones too. It always has the columns TEXT,
NOTE and FILE. Posts of a social network also have POST and ROLE. The request's further columns follow under
the names that it gave, each with the type of its values in that batch; one that the batch lacks is left out.
"""

import enum
from dataclasses import dataclass

TEXT = "_spark_emb_text"  # a string, which may hold invalid UTF-8 if its type is binary; or a list of tokens
NOTE = "_spark_emb_note"  # why the record has no text, or that its text was repaired; else null
FILE = "_spark_emb_file"
POST = "_spark_emb_post"  # int64 that stands for the id of the post whose text this is; null without an id
ROLE = "_spark_emb_role"  # int8, a Role
OWN_COLUMNS = (TEXT, NOTE, FILE, POST, ROLE)
ID_NAMES = ("id", "id_str")  # of a column that identifies a record
A_DATAFRAME = "The DataFrame"  # in place of a file's name

USED, EMPTY, REPAIRED = "used", "empty", "repaired"
MALFORMED, NO_TEXT, NULL, UNCLOSED = "malformed", "no text field", "null", "unclosed quote"
NOTICE = " notice"  # ends the note of a record that a network sends beside its posts, as in "delete notice"


class Role(enum.IntEnum):
    """How a record stands to the post that POST names."""

    DELETION = 0
    ORIGINAL = 1
    UNSURE = 2  # it has an id and a text, but nothing shows that it is a network's post
    REPOST = 3


@dataclass(frozen=True)
class Request:
    format: str | None = None
    text_column: str | None = None
    header: str | None = None
    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()  # further ones, by name or nested path, in any letter case
    as_items: bool = False  # the text is one id, so it may be a number, which then comes as an array of one
