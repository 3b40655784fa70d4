"""Build test dialogues from strings of the form `speaker: act words | act words`."""

from fsdialog.corpus import Dialogue, Segment, Turn


def script(*rows, id="d"):
    """Return a dialogue with one turn per string in `rows`. The act `-` means unlabelled."""
    turns = []
    for row in rows:
        speaker, utterance = row.split(": ", 1)
        turn = Turn(speaker, "")
        for segment_text in utterance.split(" | "):
            act, _, words = segment_text.partition(" ")
            start = len(turn.text) + bool(turn.text)
            turn.text = f"{turn.text} {words or 'w'}".lstrip()
            turn.segments.append(Segment((start, len(turn.text)), None if act == "-" else act))
        turns.append(turn)
    return Dialogue(id, turns)
