"""The synonyms and restart phrases of the railway task."""

RESTART_PHRASES = (
    *(f"{verb} {adverb}" for verb in ("start", "begin") for adverb in ("again", "over", "afresh")),
    *(f"new {noun}" for noun in ("search", "enquiry", "query", "journey", "trip")),
    *("different journey", "another journey", "from scratch", "restart", "reset"),
)

_DO_NOT = ("don't", "dont", "do not", "didn't")
_NEGATED_VERBS = (
    *(
        f"{negation} {verb}"
        for negation in _DO_NOT
        for verb in ("", "want", "need", "wish", "mean", "say")
    ),
    *("no need", "no need for", "needn't", "let's not", "rather not", "never", "without"),
)
_REFUSALS = (
    *(f"{negation} {particle}" for negation in _NEGATED_VERBS for particle in ("", "to", "a")),
    "not to",
    "not a",
)
_NEGATED_RESTARTS = (f"{refusal} {phrase}" for refusal in _REFUSALS for phrase in RESTART_PHRASES)
_NO_PREFERENCE = (
    *(
        f"{subject} {negation} {verb}"
        for subject in ("", "I")
        for negation in _DO_NOT[:3]
        for verb in ("mind", "care")
    ),
    *("doesn't matter", "does not matter", "makes no difference", "no preference"),
    *("not bothered", "not fussed", "not fussy", "don't really mind", "don't really care"),
)

_VARIANTS = {
    "later": "too early|too soon",
    "earlier": "too late",
    "": "not too early|not too late|nothing too early|nothing too late",
    "later than that": "later than that",
    "earlier than that": "earlier than that",
    "the one after": "the one after that|after that|the following one",
    "the one before": "the one before that|before that",
    "a later one": "another train|other trains|a different train|any others|show me more",
    "by": "no later than|not later than|not after",
    "after": "no earlier than|not earlier than|not before|later than",
    "before": "earlier than",
    "today": "as soon as possible|asap|straight away|right away|any day|whenever|today's",
    "tomorrow": "tomorrow's|tmrw|tmr|tomoz",
    "next Monday": "next week",
    "in the afternoon": "after lunch",
    "in the evening": "after work",
    "a moment": "wait a second|hold on a second|hang on a second|just a second|one second",
    "actually": "on second thoughts|on second thought",
    "first class": "1st class",
    "standard class": "standard class|2nd class|standard|economy",
    **{f"today in the {part}": f"this {part}" for part in ("morning", "afternoon", "evening")},
    "Monday": "mon",
    "Tuesday": "tue|tues",
    "Wednesday": "wed|weds",
    "Thursday": "thu|thur|thurs",
    "Friday": "fri",
    "Saturday": "sat",
    "Sunday": "sun",
    "September": "sep|sept",
    **{month: month[:3] for month in ("January", "February", "March", "April", "June", "July")},
    **{month: month[:3] for month in ("August", "October", "November", "December")},
}
SYNONYMS = {
    variant: canonical for canonical, phrases in _VARIANTS.items() for variant in phrases.split("|")
}
SYNONYMS |= dict.fromkeys((*_NEGATED_RESTARTS, *_NO_PREFERENCE), "")
