import json

import pytest

pytest.importorskip("flask")


@pytest.fixture
def write_corpus(tmp_path):
    """Return a function that writes `{id: [turn, ...]}` to calls.jsonl in `tmp_path`.

    Each turn is a string, a (text, act) tuple or a turn record.
    """

    def make_turn_record(index, turn):
        if isinstance(turn, tuple):
            turn = {"text": turn[0], "segments": [{"span": [0, len(turn[0])], "act": turn[1]}]}
        return {"speaker": "AB"[index % 2]} | (turn if isinstance(turn, dict) else {"text": turn})

    def write_dialogues(dialogues):
        path = tmp_path / "calls.jsonl"
        records = [
            {"id": name, "turns": [make_turn_record(*pair) for pair in enumerate(turns)]}
            for name, turns in dialogues.items()
        ]
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write_dialogues
