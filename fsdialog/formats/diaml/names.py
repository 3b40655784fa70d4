"""DiAML's namespaces, attribute names and dimensions, with DialogBank's alternative spellings."""

XML = "{http://www.w3.org/XML/1998/namespace}"
XML_ID = f"{XML}id"
DIAML = "http://www.iso.org/diaml"
FSDIALOG_NAMESPACE = "urn:fsdialog"
FIELDS_ATTRIBUTE = f"{{{FSDIALOG_NAMESPACE}}}fields"
"""The attribute that holds, as JSON, the fields that DiAML cannot express."""

GENERATED_ID_PREFIX = "_da"
"""The prefix of the generated XML id of an act that has no id."""

FUNCTIONAL, FEEDBACK, RHETORICAL = "functional", "feedback", "rhetorical"
DEPENDENCES = {FUNCTIONAL: "functionalDependence", FEEDBACK: "feedbackDependence"}
"""The attribute for each type of link."""
QUALIFIERS = ("certainty", "conditionality", "partiality", "sentiment")
ADDRESSEE = "addressee"

_DIMENSION_ALIASES = {
    "task": ("ta",),
    "taskManagement": (),
    "autoFeedback": ("autof",),
    "alloFeedback": ("allof",),
    "turnManagement": ("tum",),
    "timeManagement": ("tim",),
    "contactManagement": ("cm",),
    "discourseStructuring": ("ds",),
    "ownCommunicationManagement": ("ocm",),
    "partnerCommunicationManagement": ("pcm",),
    "socialObligationsManagement": ("som", "socialobligationmanagement"),
}
_DIMENSIONS = {
    alias: name
    for name, aliases in _DIMENSION_ALIASES.items()
    for alias in (name.lower(), *aliases)
}


def find_dimension(spelling: str) -> str | None:
    """Return the standard name for `spelling`, ignoring case and non-letters, or None."""
    return _DIMENSIONS.get("".join(filter(str.isalpha, spelling)).lower())
