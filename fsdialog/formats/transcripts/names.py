"""Classification of a line prefix (`prefix: text`) by its words and capitalisation."""

import re
from enum import Enum, auto
from functools import lru_cache

from fsdialog.formats.assembly import UNSPACED_LETTERS

HEADER_FIELD = re.compile(
    r"(?:(?:interview|meeting|recording|session|start|end|audio|file|participant) )?"
    r"(?:date|time|location|place|venue|duration|length|title|subject|topic|project|study|id|name)"
    r"|date (?:of|and|&) \w+|participants|attendees|speakers|present|setting|language|file|audio"
    r"|interview|recording|recorded|transcript|transcriber|transcribed by|(?:summary )?keywords"
    r"|fecha|hora|lugar|duración|título|tema|participantes|lieu|heure|durée|titre|datum|ort|dauer"
    r"|uhrzeit|thema|teilnehmer|luogo|durata|дата|место|日期|时间|地点|日時|場所",
    re.IGNORECASE,
)
ROLE_FIELD = re.compile(
    r"interview(?:er|ee)|participant|respondent|researcher|moderator|facilitator|narrator",
    re.IGNORECASE,
)
_KEYWORD = re.compile(
    rf"(?:{HEADER_FIELD.pattern}|notes?|n\.?b|p\.?p?\.?s|fyi|re|edit|update|warning|important"
    r"|example|e\.g|i\.e|url|link|website|e-?mail|phone|address|summary|agenda|todo|reminder"
    r"|remember|listen|look|problem|result|reason|first|second|third|finally|also|namely|step"
    r"|option|chapter|part|music|applause|laugh(?:s|ter|ing)|pause|silence|inaudible|crosstalk"
    r"|(?:sigh|cough|chuckle|gasp|groan)(?:s|ing)"
    r"|nota|ejemplo|remarque|exemple|hinweis|anmerkung|beispiel|примечание|注意?|备注)[\s\d.]*",
    re.IGNORECASE,
)
_NUMBERED_SUBJECT = re.compile(r"subject ?\d+", re.IGNORECASE)
FUNCTION_WORD = re.compile(
    r"(?<!\S)(?:is|are|was|were|be|it|this|that|these|those|you|we|me|said|says?|asked|told|like"
    r"|things?|following|follows|example|question|(?:here|there|it|that|what|let)['’]s"
    r"|(?:at|by|until|about|to|and|so|but)$|es|son|fue|esto|eso|que|así|dijo|siguiente|ejemplo"
    r"|est|c['’]est|ceci|cela|voici|exemple|ist|sind|das|dies|sagte|è|questo|é|isto|isso|это)"
    r"(?![^\s,])"
    r"|^(?i:i|we|you|she|they|it|this|that|(?:here|there|it|that|let)['’]s|my|our|your|and|but"
    r"|well|one|two|three|another|first|next|last|quick|just|in|for|to),? [a-z]"
    r"|^(?:Meine?|Unsere?|Eine?|Zum|Das|Noch) "
)
_SENTENCE_SYNTAX = re.compile(
    r"[!?;…。，！？]|(?:\b[a-z]{3}|\w{5})\.\s|^\d+[.)]\s|^[\"“(\[]|\d:\d\d|[是说說は]$|如下$"
)
_PARENTHESIS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|（[^（）]*）")
_PARTICLE = re.compile(r"d[aeiou]s?|de[lnr]|della|l[aeo]s?|v[ao]n|te[nr]|bint?|ibn|[ae]l|y|.*/.*")
_UNSPACED_RUN = re.compile(f"[{UNSPACED_LETTERS}]{{9}}")


class NameShape(Enum):
    """The context-independent category of a prefix."""

    PROPER_NAME = auto()  # Brannock, Ivo (she/her)
    PHRASE = auto()  # kit from the depot
    KEYWORD = auto()  # Note
    CLAUSE = auto()  # Here's the thing


@lru_cache(maxsize=4096)
def classify_name(name: str) -> NameShape:
    """Return the NameShape of `name`, ignoring bracketed parts such as pronouns."""
    if not name.strip("?() "):  # Transcribers mark an unidentified speaker with `?`.
        return NameShape.PROPER_NAME
    words = _PARENTHESIS.sub(" ", name).split()
    bare_name = " ".join(words)
    if _KEYWORD.fullmatch(bare_name) and not _NUMBERED_SUBJECT.fullmatch(bare_name):
        return NameShape.KEYWORD
    is_uppercase = bare_name.isupper() and len(words) > 2  # As in broadcast captions.
    has_function_word = FUNCTION_WORD.search(bare_name.lower() if is_uppercase else bare_name)
    if has_function_word or _SENTENCE_SYNTAX.search(bare_name) or not 0 < len(words) <= 12:
        return NameShape.CLAUSE
    has_lowercase_word = any(
        word.isalpha() and word.islower() and not _PARTICLE.fullmatch(word) for word in words
    )
    is_caseless = bare_name.lower() == bare_name.upper() and any(map(str.isalpha, bare_name))
    is_long = is_caseless and (len(words) > 3 or _UNSPACED_RUN.search(bare_name))
    if has_lowercase_word or bare_name.islower() or is_long:
        return NameShape.PHRASE
    return NameShape.PROPER_NAME


@lru_cache(maxsize=4096)
def is_plausible_name(name: str) -> bool:
    return bool(name) and classify_name(name) in (NameShape.PROPER_NAME, NameShape.PHRASE)
