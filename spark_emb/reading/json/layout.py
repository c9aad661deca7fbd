"""Tell from a file's first bytes whether it is JSON, and whether each line stands alone."""

import re

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?P<script>window\.YTD\.[\w.]+\s*=\s*)?")  # as in an account archive
_FIRST_KEY = rb'\{\s*"[^"\n]*"\s*:'
_RECORDS = re.compile(rb"(\[\s*)?" + _FIRST_KEY)
_RECORD_AFTER_CUT_LINE = re.compile(rb"[^\r\n]*[\r\n]\s*" + _FIRST_KEY)
_FIRST_LINE = re.compile(rb"([^\r\n]*)(?:([\r\n])\s*(.?))?")


def opening_length(head: bytes) -> int:
    """How many bytes come before the first value."""
    opening = _OPENING.match(head)
    return opening.end() if opening else 0


def _is_script(head: bytes) -> bool:
    return b"=" in head[: opening_length(head)]


def looks_like_json(head: bytes) -> bool:
    start = opening_length(head)
    return bool(_is_script(head) or _RECORDS.match(head, start) or _RECORD_AFTER_CUT_LINE.match(head, start))


def is_json_lines(head: bytes) -> bool:
    """Whether runs of whole lines can be read apart."""
    first = _FIRST_LINE.match(head, opening_length(head))
    if first is None or _is_script(head):
        return False
    line, is_ended, next_line_starts = first[1].rstrip(), bool(first[2]), first[3]
    if line.startswith(b"["):
        return is_ended and line.endswith(b"]") and next_line_starts not in (b",", b"}", b"]")
    if not line.startswith(b"{") or not is_ended:
        return True
    goes_on = line.endswith((b",", b"{", b":")) and next_line_starts == b'"'
    return not (line == b"{" or line.endswith(b"[") or goes_on)
