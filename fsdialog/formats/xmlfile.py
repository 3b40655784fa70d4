"""Safe parsing of untrusted XML input."""

from typing import Any

from lxml import etree

from fsdialog.formats.source import Source


def parse_xml(source: Source) -> Any:
    """Return the root element of `source`, decoded by its XML declaration.

    External entities are not resolved, and libxml2 limits nesting and entity expansion.
    """
    parser = etree.XMLParser(
        resolve_entities="internal", collect_ids=False, remove_comments=True, remove_pis=True
    )
    try:
        return etree.fromstring(source.read_bytes(), parser)
    except etree.XMLSyntaxError as error:
        cause = f"is not valid XML, or exceeds a parser limit ({' '.join(error.msg.split())})"
        raise source.make_error(error.lineno, f"{cause}; export the file again") from None
