"""Incremental labelling: a stream receives words and returns hypotheses."""

import re
from collections.abc import Mapping

from fsdialog._ext.segmental_incremental import Source
from fsdialog.batch.roles import RoleTracker
from fsdialog.corpus.speakers import normalise_speaker
from fsdialog.errors import InputError
from fsdialog.labelling.crf.fusion import Fusion
from fsdialog.labelling.crf.incremental import create_decoder
from fsdialog.labelling.crf.labeller import CrfLabeller
from fsdialog.labelling.labeller import Labeller
from fsdialog.labelling.merging import CONFIDENCE_DIGITS
from fsdialog.limits import MAX_TURN_CHARACTERS
from fsdialog.streaming.completion import HypothesisCompleter
from fsdialog.streaming.hypothesis import Hypothesis
from fsdialog.streaming.words import CategoryTracker, StreamToken, tokenise_word

FUSIONS = {"learnt": None, "vote": Source.VOTE, "token": Source.TOKEN, "chunk": Source.CHUNK}
COMPLETION_BATCH_SIZE = 200  # In a long chunk, about this many segments are completed at once.
_NON_SPACE_RUN = re.compile(r"\S+")


class Stream:
    """Labels one dialogue incrementally. Create it with `fsdialog.stream`. Not thread-safe."""

    def __init__(
        self,
        model: Labeller,
        *,
        roles: Mapping[str, str] | None = None,
        fusion: str = "learnt",
        acts_only: bool = False,
    ) -> None:
        if not isinstance(model, CrfLabeller):
            raise InputError(
                f"the method {model.method} cannot label a stream; "
                "train with --method crf, on segments without dimensions"
            )
        if (crf := model.segmental) is None:
            raise InputError(
                "the model was trained on labels without spans, so it cannot label a stream; "
                "train on segments that have spans, or label whole turns without --stream"
            )
        if fusion not in FUSIONS:
            raise InputError(f"unknown fusion {fusion!r}; choose from {', '.join(FUSIONS)}")
        source = FUSIONS[fusion]
        combiner = crf.fusion if source is None else Fusion.from_source(source, len(crf.acts))
        self._decoder = create_decoder(
            crf.encoder, crf.vocabulary, combiner, crf.predicted_span_calibration
        )
        self._acts, self._support = crf.acts, model.support
        self._roles = RoleTracker(model.roles, roles)
        self._unlabelled_roles = model.roles.unlabelled_roles
        has_details = not acts_only and any([model.frame_cases, model.value_tagger, model.scheme])
        self._completer = HypothesisCompleter(model) if has_details else None
        self._tracker = CategoryTracker(model.categories) if model.categories.categories else None

        self._turn_index, self._is_turn_open, self._speaker, self._role = -1, False, "", 0
        self._last_speaker: str | None = None  # Normalised, of the last turn that had a token.
        self._turn_counts, self._dialogue_counts = [0, 0], [0, 0]  # Known and unknown words.
        self._text, self._offset = "", 0  # The turn's text from the end of its last final segment.
        self._starts: list[int] = []  # The character span of each unit that is not yet final.
        self._ends: list[int] = []
        self._unit_count = 0
        # Opening punctuation that awaits its word, each token with its base offset in the turn.
        self._prefix: list[tuple[StreamToken, int]] = []
        # The unit count, act id and probability of each provisional segment.
        self._segments: list[tuple[int, int, float]] = []

    def push(self, text: str, speaker: str | None = None) -> list[Hypothesis]:
        """Add words to the current turn. A change of speaker first ends that turn.

        Parameters
        ----------
        text : str
            One or more whole words.
        speaker : str, optional
            The speaker of `text`. By default, the previous speaker.

        Returns
        -------
        list of Hypothesis
            The segments that have just become final, followed by the provisional ones.
        """
        if len(text) > MAX_TURN_CHARACTERS:
            raise InputError(
                f"text has {len(text):,} characters, but the limit is {MAX_TURN_CHARACTERS:,}; "
                "split it into several chunks"
            )
        speaker = self._speaker if speaker is None else speaker
        is_change = normalise_speaker(speaker) != normalise_speaker(self._speaker)
        results = self.end_turn() if is_change else []
        if self._is_turn_open:
            self._text += " "
        else:
            self._start_turn(speaker)
        text_offset = self._offset + len(self._text)
        self._text += text

        final: list[Hypothesis] = []
        for match in _NON_SPACE_RUN.finditer(text):
            offset, is_stale = text_offset + match.start(), False
            for token in tokenise_word(match[0]):
                if token.is_word:
                    if is_stale:
                        final += self._decode_units(ends_turn=False)
                    self._add_word(token, offset)
                    is_stale = True
                elif token.is_opening or self._prefix or not self._ends:
                    self._prefix.append((token, offset))
                else:
                    self._add_token(token, offset, starts_unit=False)
                    is_stale = True
            if is_stale:
                final += self._decode_units(ends_turn=False)
            if len(final) >= COMPLETION_BATCH_SIZE:
                results += self._complete_hypotheses(final)
                final = []
        if final:
            results += self._complete_hypotheses(final)
        if self._role in self._unlabelled_roles:
            return results
        return results + self._build_hypotheses(self._segments, is_final=False)

    def end_turn(self) -> list[Hypothesis]:
        """End the current turn, if there is one.

        Returns
        -------
        list of Hypothesis
            The turn's remaining segments, all final.
        """
        if not self._is_turn_open:
            return []
        self._flush_prefix(starts_unit=not self._ends)
        if final := self._decode_units(ends_turn=True):
            final = self._complete_hypotheses(final)
            self._last_speaker = normalise_speaker(self._speaker)
        if self._completer is not None:
            self._completer.end_turn(self._speaker, self._role)
        if self._tracker is not None:
            self._tracker.end_turn()
        self._is_turn_open = False
        return final

    def _start_turn(self, speaker: str) -> None:
        self._turn_index, self._turn_counts = self._turn_index + 1, [0, 0]
        self._is_turn_open, self._speaker, self._text, self._offset = True, speaker, "", 0
        self._role = self._roles.start_turn(speaker)
        changes = True, normalise_speaker(speaker) != self._last_speaker, self._last_speaker is None
        self._decoder.start_turn(self._role, sum(changes))

    def _add_word(self, token: StreamToken, offset: int) -> None:
        if self._support is not None:
            is_known, is_unknown = self._support.classify_word(token.folded)
            for counts in self._turn_counts, self._dialogue_counts:
                counts[0] += is_known
                counts[1] += is_unknown
        if self._roles.is_speaker_unknown:
            self._role = self._roles.observe_word(token.folded)
            self._decoder.set_role(self._role)
        if has_prefix := bool(self._prefix):
            self._flush_prefix(starts_unit=True)
        self._add_token(token, offset, starts_unit=not has_prefix)

    def _flush_prefix(self, *, starts_unit: bool) -> None:
        for index, (token, offset) in enumerate(self._prefix):
            self._add_token(token, offset, starts_unit=starts_unit and index == 0)
        self._prefix.clear()

    def _add_token(self, token: StreamToken, offset: int, *, starts_unit: bool) -> None:
        self._decoder.append_token(token.keys, token.is_word, -1, starts_unit)
        if starts_unit:
            self._unit_count += 1
            self._starts.append(offset + token.start)
            self._ends.append(offset + token.end)
        else:
            self._ends[-1] = offset + token.end
        if self._tracker is not None:
            token_unit = self._unit_count if token.is_word else -1
            for unit, category in self._tracker.add_token(token.folded, token_unit):
                if unit >= 0:
                    self._decoder.set_category(self._unit_count - unit, category)

    def _decode_units(self, *, ends_turn: bool) -> list[Hypothesis]:
        """Decode the pending units. Return the newly final segments, and discard their units."""
        self._segments, final_count = self._decoder.decode(ends_turn)
        if not final_count:
            return []
        segments, self._segments = self._segments[:final_count], self._segments[final_count:]
        final = self._build_hypotheses(segments, is_final=True)
        unit_count = sum(segment[0] for segment in segments)
        del self._starts[:unit_count], self._ends[:unit_count]
        return final

    def _complete_hypotheses(self, final: list[Hypothesis]) -> list[Hypothesis]:
        """Add frames, cases and values to `final`, and remove its text from the buffer."""
        end = final[-1].span[1]
        if self._completer is not None:
            final = self._completer.complete_hypotheses(final, self._text, self._offset, self._role)
        self._text, self._offset = self._text[end - self._offset :], end
        return [] if self._role in self._unlabelled_roles else final

    def _build_hypotheses(
        self, segments: list[tuple[int, int, float]], *, is_final: bool
    ) -> list[Hypothesis]:
        hypotheses, first_unit, factor = [], 0, 1.0
        if self._support is not None:
            factor = self._support.compute_factor(self._turn_counts, self._dialogue_counts)
        for unit_count, act_id, probability in segments:
            span = start, end = self._starts[first_unit], self._ends[first_unit + unit_count - 1]
            text = self._text[start - self._offset : end - self._offset]
            act, confidence = self._acts[act_id], round(factor * probability, CONFIDENCE_DIGITS)
            hypotheses.append(
                Hypothesis(self._turn_index, self._speaker, span, text, act, confidence, is_final)
            )
            first_unit += unit_count
        return hypotheses
