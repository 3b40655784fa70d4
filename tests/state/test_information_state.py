from fsdialog.corpus import Dialogue, Label, Segment, Turn, Value
from fsdialog.state import Filler, InformationState, Tracker, values_of


def test_echo_grounds_filler_and_new_value_replaces_it():
    filled = InformationState().fill_case("user", "Day", "Friday", 0.7)
    assert filled.fill_case("user", "Day") == filled
    echoed = filled.fill_case("system", "Day", "friday")
    assert echoed.fillers == (Filler("Day", "user", "Friday", 0.7, grounded=True),)
    assert echoed.fill_case("system", "Day", "Monday").fillers == (
        Filler("Day", "system", "Monday"),
    )
    assert echoed.without_cases("Day") == InformationState()


def test_state_equality_and_hash_ignore_update_order():
    state = InformationState().fill_case("a", "Day", "Friday").fill_case("b", "Origin")
    reordered = InformationState().fill_case("b", "Origin").fill_case("a", "Day", "Friday")
    assert len({state, reordered}) == 1
    assert state.get_cases() == {"Day", "Origin"}
    assert state.get_cases("b") == {"Origin"}
    assert state.values() == {"Day": "Friday"}


def test_request_acts_are_inferred_from_marked_values():
    request = Turn("a", "When?", [Segment(None, "x", ("Trip",), ("Day",))])
    answer = Turn("b", "Friday", [Segment(None, "y", (), ("Day", "Class"))], [Value("Day", (0, 6))])
    tracker = Tracker.learn([Dialogue(1, [request, answer])])
    assert tracker.request_acts == ("x",)
    assert Tracker.learn([Dialogue(1, [request])]).request_acts == ()

    state = tracker.step(InformationState(), "a", request.segments[0].label)
    assert state == InformationState(("Trip",))
    state = tracker.step(state, "b", Label("y", (), ("Class", "Day")), {"Day": "Friday"})
    assert state.frames == ("Trip",)
    assert state.fillers == (Filler("Class", "b"), Filler("Day", "b", "Friday"))


def test_values_of_returns_only_values_within_the_span():
    first, second = Segment((0, 10), "no", (), ("Day",)), Segment((11, 17), "say", (), ("Day",))
    values = [Value("Day", (11, 17)), Value("Day", (4, 10))]
    turn = Turn("a", "Not Friday Monday", [first, second], values)
    assert values_of(turn, first) == {"Day": "Friday"}
    assert values_of(turn, Segment(None, "say", (), ("Day",))) == {"Day": "Monday"}
