"""End-to-end tests of the review page in headless Chromium against a running server."""

import pytest
from review_page import Page, find_missing_programs, open_chromium, run_server

import fsdialog
from fsdialog.corpus.views import hide_labels

Keys = pytest.importorskip("selenium.webdriver").Keys
if missing := find_missing_programs():
    pytest.skip(f"requires {' and '.join(missing)} on PATH", allow_module_level=True)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with open_chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


def read_manual_labels(path):
    """Return the text and label of each manually labelled segment in the corpus at `path`."""
    return [
        (turn.text[slice(*segment.span or (0, 0))], str(segment.label))
        for dialogue in fsdialog.read(path)
        for turn in dialogue.turns
        for segment in turn.segments
        if segment.act and not segment.source
    ]


def test_correction_persists_after_retraining_and_sigkill(driver, rail, tmp_path):
    gold, path = list(fsdialog.read(rail / "train.jsonl")), tmp_path / "calls.jsonl"
    fsdialog.write([*gold[:8], *map(hide_labels, gold[8:14])], path)
    before = read_manual_labels(path)
    with run_server(path, "--threads", 1) as server:
        page = Page(driver, server.url)
        location, words = page.get_text("#place bdi"), page.get_text(".selected .words")
        assert page.get_texts("#card .chip.guess")
        page.press_keys("aGrumble", Keys.ENTER)
        assert page.get_text(".selected .chip:not(.guess) b") == "Grumble"
        page.press_keys(Keys.ENTER, "r")
        page.wait_for_model()
        assert "has learnt" in page.get_text("#toast")
        page.press_keys("n")
        last_words = page.get_text(".selected .words")
        page.press_keys("aMutter", Keys.ENTER)
        server.kill()
        page.wait_until(lambda: "has stopped" in page.get_text("#notices"))

    with run_server(path, "--threads", 1) as restarted_server:
        assert restarted_server.url == server.url
        page = Page(driver, restarted_server.url)
        page.press_keys("/")
        page.press_keys("grumble", Keys.ENTER)
        page.wait_until(lambda: "Grumble" in page.get_texts("#card .chip:not(.guess) b"))
        assert page.get_text("#place bdi") == location
    added = {
        (text, label.split(":")[0]) for text, label in set(read_manual_labels(path)) - set(before)
    }
    assert {(words, "Grumble"), (last_words, "Mutter")} <= added
    assert len(read_manual_labels(path)) < len(before) + 8


def test_manual_labelling_supports_unicode_and_escapes_markup(driver, write_corpus):
    markup = "<script>document.title='x'</script><img src=x>"
    texts = ["😀 No, on Friday.", "你好。几点出发", "نعم، إلى القاهرة", markup, "😀 No, on Friday."]
    path = write_corpus({"<b>1</b>": texts})
    with run_server(path, "--threads", 1) as server:
        page = Page(driver, server.url)
        driver.get_log("browser")  # Clear the log entries of earlier pages.
        page.press_keys("s", Keys.ENTER, "aReject", Keys.ENTER, Keys.ENTER)
        page.press_keys("Answer", Keys.TAB, "Time", Keys.TAB, Keys.TAB, "Day,Place", Keys.ENTER)
        page.press_keys("m")
        assert page.get_texts("#card .words") == [texts[0]]
        page.press_keys("uyu", Keys.ENTER)
        page.press_keys(
            "s", Keys.ENTER, "a问候", Keys.ENTER, Keys.RIGHT, "aans", Keys.ENTER, Keys.ENTER
        )
        page.press_keys("s", Keys.ENTER, Keys.LEFT, "aans", Keys.ENTER, "n")
        assert page.get_texts("#card .words") == [markup]
        assert page.get_text("#place bdi") == "<b>1</b>"
        assert not page.get_texts("main script, main img, main b:not(.chip b)")
        page.press_keys(Keys.DOWN, "r")
        page.wait_until(lambda: page.get_texts("#card .guess"))
        assert page.get_texts("#card > .segments .guess b") == ["Reject", "Answer"]
        assert driver.get_log("browser") == []
    assert read_manual_labels(path) == [
        ("😀 No,", "Reject"),
        ("on Friday.", "Answer:Time:Day,Place"),
        ("你好。", "问候"),
        ("几点出发", "Answer"),
        ("إلى القاهرة", "Answer"),
    ]


def test_spanless_alternatives_and_labels_are_saved(driver, write_corpus):
    def make_prediction(act):
        return [{"act": act, "source": "model", "confidence": 0.6}]

    alternative = {"probability": 0.3, "segments": make_prediction("Thank")}
    first = {
        "text": "Fine, thanks.",
        "segments": make_prediction("Accept"),
        "alternatives": [alternative],
    }
    path = write_corpus(
        {"a": [first, {"text": "Bye, then.", "segments": make_prediction("Greet")}]}
    )
    with run_server(path) as server:
        page = Page(driver, server.url)
        page.press_keys("1", "+Close", Keys.ENTER, Keys.LEFT, Keys.DELETE)
        assert "Every turn" in page.get_text("#notices")
        page.wait_until(lambda: page.get_text("#saved") == "Saved in the file")
        assert read_manual_labels(path) == [("", "Thank"), ("", "Close")]


def test_text_between_segments_is_displayed(driver, write_corpus):
    segments = [{"span": [2, 5], "act": "Yes"}, {"span": [8, 10], "act": "No"}]
    path = write_corpus({"a": [{"text": "¿ yes 😀 no?", "segments": segments}]})
    with run_server(path, "--threads", 1) as server:
        page = Page(driver, server.url)
        displayed_texts = page.get_texts("#card > .segments :is(.gap, .words)")
        assert displayed_texts == ["¿", "yes", "😀", "no", "?"]
