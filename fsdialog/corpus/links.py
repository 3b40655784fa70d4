"""Access to a segment's `links` field, which may also hold arbitrary user data."""

from typing import Any

from fsdialog.corpus.model import Segment


def get_links(segment: Segment) -> list[dict[str, Any]]:
    """Return the items of `segment.links` that have the form `{"to": SEGMENT_ID, ...}`."""
    items = segment.links if isinstance(segment.links, list) else []
    return [i for i in items if isinstance(i, dict) and isinstance(i.get("to"), str | int)]
