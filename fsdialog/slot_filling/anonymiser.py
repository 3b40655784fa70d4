"""Anonymisation of phone numbers and e-mail addresses with format-preserving synthetic ones."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, cycle
from random import Random
from string import digits

from msgspec.structs import replace

from fsdialog.corpus import Dialogue, Span, Turn
from fsdialog.slot_filling.spans import split_text
from fsdialog.text.categories import Categories
from fsdialog.text.contacts import (
    EMAIL_ADDRESS,
    PHONE_CUE,
    SUBSCRIBER_DIGITS,
    Contact,
    compute_phone_key,
    find_contacts,
)

RESERVED_DOMAINS = "example.com", "example.org", "example.net"
MAX_NATIONAL_PREFIX_DIGITS = 4
MAX_INTERNATIONAL_PREFIX_DIGITS = 8
MIN_LOCAL_PART_LENGTH, MAX_LOCAL_PART_LENGTH = 6, 16
_LETTER_CLASSES = "bdfgklmnprstvz", "aeiou"


def collect_contact_keys(turns: Sequence[Turn]) -> set[str]:
    """Return the keys of the contacts in `turns`, including values of cases named like "phone"."""
    return {contact.key for turn in turns for contact in find_contacts(turn.text)} | {
        compute_phone_key(turn.text[slice(*value.span)])
        for turn in turns
        for value in turn.values
        if PHONE_CUE.search(value.case)
    }


class Anonymiser:
    """Maps each contact in `turns` to one random replacement, distinct from every original.

    Replacements are drawn from `random`, so they reveal only the format of the originals.
    """

    def __init__(self, turns: Sequence[Turn], random: Random) -> None:
        self._random = random
        self.original_keys = collect_contact_keys(turns)
        self._replacements: dict[str, str] = {}
        self._invented_keys: set[str] = set()

    def anonymise_turn(
        self, turn: Turn, exempt_texts: Iterable[str] = ()
    ) -> tuple[Turn, list[Contact]]:
        """Return `turn` anonymised with adjusted spans, and the spans of its synthetic contacts.

        A contact that is part of one of `exempt_texts` is not replaced.
        """
        contacts = [
            contact
            for contact in find_contacts(turn.text, self.original_keys)
            if not any(turn.text[contact.start : contact.end] in text for text in exempt_texts)
        ]
        if not contacts:
            return turn, []
        old_bounds = [0, *(offset for contact in contacts for offset in contact[:2])]
        pieces = split_text(turn.text, [*old_bounds, len(turn.text)])
        pieces[1::2] = map(self._replace_contact, contacts, pieces[1::2], strict=True)
        new_bounds = [0, *accumulate(map(len, pieces))]

        def map_offset(offset: int) -> int:
            index = bisect_right(old_bounds, offset) - 1
            return min(new_bounds[index] + offset - old_bounds[index], new_bounds[index + 1])

        def map_span(span: Span) -> Span:
            return map_offset(span[0]), map_offset(span[1])

        segments = [replace(s, span=s.span and map_span(s.span)) for s in turn.segments]
        values = [replace(value, span=map_span(value.span)) for value in turn.values]
        invented = [Contact(*map_span(contact[:2]), contact.type, "") for contact in contacts]
        return replace(turn, text="".join(pieces), segments=segments, values=values), invented

    def anonymise_categories(self, categories: Categories) -> Categories:
        """Return `categories` with the replacements of the contacts among their entries."""
        if not self._replacements:
            return categories
        anonymised = []
        for category in categories.categories:
            names = (
                self.anonymise_turn(Turn("", name))[0].text for name in category.literal_entries
            )
            anonymised.append(replace(category, entries=(*category.entries, *names)))
        return Categories(categories=tuple(anonymised))

    def _replace_contact(self, contact: Contact, text: str) -> str:
        is_address = contact.type == EMAIL_ADDRESS
        while contact.key not in self._replacements:
            if is_address:
                invented = self._generate_address(contact.key)
                key = find_contacts(invented)[0].key
            else:
                # The digits are in reverse order, since notations differ in their prefix.
                invented = "".join(self._random.choices(digits, k=2 * SUBSCRIBER_DIGITS))
                key = invented[len(contact.key) - 1 :: -1]
            if key not in self.original_keys and key not in self._invented_keys:
                self._invented_keys.add(key)
                self._replacements[contact.key] = invented
        replacement = self._replacements[contact.key]
        return replacement if is_address else _substitute_digits(text, replacement)

    def _generate_address(self, key: str) -> str:
        local_part = key.partition("@")[0].replace(" dot ", ".")[:MAX_LOCAL_PART_LENGTH].rstrip(".")
        template = local_part.ljust(MIN_LOCAL_PART_LENGTH, "x")
        characters = (
            c if c in "._" else self._random.choice(digits if c.isdecimal() else letters)
            for c, letters in zip(template, cycle(_LETTER_CLASSES), strict=False)
        )
        return f"{''.join(characters)}@{self._random.choice(RESERVED_DOMAINS)}"


def anonymise_dialogue(dialogue: Dialogue, random: Random, exempt_texts: list[str]) -> Dialogue:
    anonymiser = Anonymiser(dialogue.turns, random)
    if not anonymiser.original_keys:
        return dialogue
    turns = [anonymiser.anonymise_turn(turn, exempt_texts)[0] for turn in dialogue.turns]
    return replace(dialogue, turns=turns)


def _substitute_digits(number: str, reversed_digits: str) -> str:
    """Replace all but the country and area code of `number`, preserving its script and notation."""
    indices = [index for index, character in enumerate(number) if character.isdecimal()]
    is_international = number.lstrip("(").startswith(("+", "＋", "00"))
    limit = MAX_INTERNATIONAL_PREFIX_DIGITS if is_international else MAX_NATIONAL_PREFIX_DIGITS
    prefix_length = min(max(len(indices) - SUBSCRIBER_DIGITS, 0), limit)
    characters = list(number)
    for index, digit in zip(indices[prefix_length:][::-1], cycle(reversed_digits), strict=False):
        zero = ord(number[index]) - unicodedata.decimal(number[index])
        characters[index] = chr(zero + int(digit))
    return "".join(characters)
