// The page's state, and what each key does to it. An edit is shown only once the server has it.

import { getById, createElement, replaceContent } from "./dom.js";
import { Editor } from "./editor.js";
import { setUpFinder } from "./finder.js";
import { getTextDirection, drawDialogue, drawKeys, drawStatus, drawUpcoming, getHue, serialiseLabelling, showToast } from "./render.js";

const POLL_MILLISECONDS = 500;
/** A turn that changes by itself cannot be accepted for this long. */
const READING_MILLISECONDS = 700;
const BLANK = { span: null, act: null, frames: [], cases: [] };

/** What outlives a reload of this tab. `undo` and `redo` hold the journal's edit numbers. */
const kept = { inFileOrder: false, skipped: [], visited: [], undo: [], redo: [] };
const state = { selected: 0, splitting: null, editor: null, unseenUntil: 0 };
let view = null;
let status = null;

const getFocusedTurn = () => view.focus.turns.find(({ number }) => number === view.focus.number);
const getSelectedSegment = () => getFocusedTurn().segments[state.selected];
const isSpanless = () => !getFocusedTurn().segments.some(({ span }) => span);

// Talking to the server

class Refusal extends Error {}

async function callApi(name, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(`api/${name}`, body && { ...post, body: JSON.stringify(body) });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: "the server failed; see its messages" }));
  throw Object.assign(new Refusal(error), { isStale: response.status === 409 });
}

async function requestView(name, body) {
  const { inFileOrder, skipped } = kept;
  const before = view?.focus;
  view = await callApi(name, { inFileOrder, skipped, turn: before?.number, ...body });
  if (view.focus && view.focus.number !== before?.number) {
    Object.assign(state, { selected: findLeastConfident(), unseenUntil: 0 });
  }
  for (const [act] of view.names.act) getHue(act);
  showStatus(view.status);
  renderPage();
}

function findLeastConfident() {
  const sureness = getFocusedTurn().segments.map(({ act, guess, confidence }) => (guess ? confidence : act ? 2 : -1));
  return Math.max(0, sureness.indexOf(Math.min(...sureness)));
}

function showStatus(latest) {
  if (status?.learning && !latest.learning) {
    showToast(latest.trainingProblem || "the model has learnt, and relabelled the turns that are left");
  }
  if (status && latest.loads > status.loads) showToast("the file changed elsewhere, and was read again");
  status = latest;
  drawStatus(status, false);
}

function renderPage() {
  drawUpcoming(view.upcoming, kept.inFileOrder);
  if (!view.focus) return replaceContent(getById("dialogue"), createElement("p.quiet", {}, "The corpus has no turns."));
  state.selected = Math.max(0, Math.min(state.selected, getFocusedTurn().segments.length - 1));
  drawKeys(state.editor ? "edit" : state.splitting ? "split" : isSpanless() ? "unplaced" : "review");
  const isNewcomer = kept.undo.length + kept.redo.length === 0;
  drawDialogue(view.focus, { ...state, isNewcomer, breaches: view.breaches });
  (state.editor?.input ?? getById("dialogue")).focus({ preventScroll: true });
  state.editor?.node.scrollIntoView({ block: "nearest" });
}

// Actions run one at a time, in the order of the keys. A failure drops the keys typed ahead,
// since they were meant for a page that did not come.

let actions = [];

async function queueAction(action) {
  if (actions.push(action) > 1) return;
  document.body.ariaBusy = "true";
  while (actions.length) {
    try {
      await actions[0]();
    } catch (error) {
      await showError(error);
      actions = [];
    }
    actions.shift();
  }
  document.body.ariaBusy = "false";
}

/** Before any keys that are waiting. */
function runNextAction(action) {
  if (actions.length) actions.splice(1, 0, action);
  else queueAction(action);
}

async function showError(error) {
  if (error.isStale) await refreshView().catch(() => {});
  else if (view) renderPage();
  if (error instanceof Refusal) return showToast(`${error.message}. Nothing was changed.`);
  console.error(error);
  showToast("the server did not answer, so that key may have done nothing");
}

async function pollStatus() {
  const latest = await callApi("status").catch(() => null);
  setTimeout(pollStatus, POLL_MILLISECONDS);
  if (!view || actions.length) return;
  if (!latest) return drawStatus(status, true);
  const isBehind = latest.status.revision !== view.status.revision;
  showStatus(latest.status);
  if (isBehind && !state.editor && !state.splitting) queueAction(refreshView);
}

async function refreshView() {
  const serialiseContent = () => view.focus && getFocusedTurn().text + getFocusedTurn().segments.map(serialiseLabelling);
  const before = serialiseContent();
  await requestView("look");
  if (serialiseContent() !== before) state.unseenUntil = performance.now() + READING_MILLISECONDS;
}

// Editing

/** Send the turn's new segments. Those without `guess` become manual labels. */
async function submitChange(segments, advance = false) {
  const { number, version } = view.focus;
  await requestView("change", { version, segments, advance });
  if (view.edit !== null) [kept.undo, kept.redo] = [[...kept.undo, view.edit], []];
  if (advance) kept.visited.push(number);
}

function acceptTurn(segments) {
  if (performance.now() < state.unseenUntil) return showToast("this turn has just changed; look at it again");
  const blank = segments.findIndex(({ act }) => !act);
  if (blank < 0) return submitChange(segments.map((segment) => ({ ...segment, guess: false })), true);
  state.selected = blank;
  editLabel("act");
}

function editLabel(level, index = state.selected) {
  const { segments } = getFocusedTurn();
  const segment = segments[index] ?? BLANK;
  state.editor = new Editor(segment, level, view.names, (label) => {
    state.editor = null;
    state.selected = index;
    const labelled = segments.toSpliced(index, 1, { span: segment.span, ...label });
    runNextAction(label ? () => submitChange(labelled) : renderPage);
  });
  renderPage();
}

function startSplit() {
  const [start, end] = getSelectedSegment()?.span ?? [0, 0];
  const cuts = view.focus.cuts.filter((cut) => start < cut && cut < end);
  if (!cuts.length) return showToast("there is no place to split this");
  const points = [...getFocusedTurn().text];
  const afterPause = cuts.findIndex((cut) => /\p{Term}\s*$/u.test(points.slice(Math.max(0, cut - 3), cut).join("")));
  state.splitting = { cuts, index: Math.max(0, afterPause) };
  renderPage();
}

function splitSegment() {
  const { cuts, index } = state.splitting;
  const segment = getSelectedSegment();
  const [start, end] = segment.span;
  const head = [...[...getFocusedTurn().text].slice(start, cuts[index]).join("").trimEnd()].length;
  const halves = [
    { ...segment, span: [start, start + head], moved: true },
    { ...segment, span: [cuts[index], end], moved: true, guess: true },
  ];
  state.splitting = null;
  return submitChange(getFocusedTurn().segments.toSpliced(state.selected, 1, ...halves));
}

function mergeSegments() {
  const { segments } = getFocusedTurn();
  const first = Math.min(state.selected, segments.length - 2);
  const pair = segments.slice(Math.max(0, first), first + 2).filter(({ span }) => span);
  if (pair.length < 2) return showToast("there is no other segment to merge with");
  const own = pair.filter(({ act, guess }) => act && !guess);
  const span = [pair[0].span[0], pair[1].span[1]];
  const merged = { ...(own[0] ?? pair.find(({ act }) => act) ?? BLANK), span, moved: true };
  for (const level of own.length ? ["frames", "cases"] : []) merged[level] = own.flatMap((segment) => segment[level]);
  state.selected = first;
  return submitChange(segments.toSpliced(first, 2, merged));
}

async function revertEdit(from, to, nothing) {
  if (!kept[from].length) return showToast(nothing);
  const edit = kept[from].at(-1);
  await requestView("undo", { edit }).catch((error) => {
    if (error instanceof Refusal) kept[from].pop();
    throw error;
  });
  kept[from].pop();
  kept[to].push(view.edit);
}

// Moving about

function goToTurn(number, body) {
  kept.visited.push(view.focus.number);
  return requestView("look", { turn: number, ...body });
}

function skipTurn() {
  const { number } = view.focus;
  kept.skipped = [...kept.skipped.filter((other) => other !== number), number];
  return goToTurn(number, { advance: true });
}

function moveSelection(by) {
  const { splitting } = state;
  const size = splitting ? splitting.cuts.length : getFocusedTurn().segments.length || 1;
  if (splitting) splitting.index = (splitting.index + by + size) % size;
  else state.selected = (state.selected + by + size) % size;
  renderPage();
}

const getForwardStep = () => (getTextDirection(getFocusedTurn().text) === "rtl" ? -1 : 1);
const find = setUpFinder(
  async (query) => (await callApi("search", { query }).catch(() => null))?.matches ?? [],
  (number) => queueAction(() => goToTurn(number)),
);

const MOVES = {
  ArrowLeft: () => moveSelection(-getForwardStep()),
  ArrowRight: () => moveSelection(getForwardStep()),
  Next: () => moveSelection(1),
};
const SPLITTING = {
  ...MOVES,
  Enter: splitSegment,
  s: splitSegment,
  Escape: () => ((state.splitting = null), renderPage()),
};
const REVIEWING = {
  ...MOVES,
  Enter: () => acceptTurn(getFocusedTurn().segments),
  a: () => editLabel("act"),
  f: () => editLabel("frames"),
  c: () => editLabel("cases"),
  s: startSplit,
  m: mergeSegments,
  "+": () => (isSpanless() ? editLabel("act", getFocusedTurn().segments.length) : showToast("split a segment to add a label")),
  Delete: () => {
    if (!getSelectedSegment() || getSelectedSegment().span) return showToast("merge this segment with another to remove it");
    if (getFocusedTurn().segments.length === 1) return showToast("this is the turn’s only label; press A to change it");
    return submitChange(getFocusedTurn().segments.toSpliced(state.selected, 1));
  },
  u: () => revertEdit("undo", "redo", "there is nothing to undo"),
  y: () => revertEdit("redo", "undo", "there is nothing to redo"),
  n: skipTurn,
  b: () => kept.visited.length && requestView("look", { turn: kept.visited.pop() }),
  ArrowUp: () => requestView("look", { turn: view.focus.number - 1 }),
  ArrowDown: () => requestView("look", { turn: view.focus.number + 1 }),
  o: () => ((kept.inFileOrder = !kept.inFileOrder), requestView("look")),
  r: () => requestView("retrain"),
  "/": find,
  "?": () => getById("help").showModal(),
};
REVIEWING.Backspace = REVIEWING.Delete;
for (const index of [0, 1, 2, 3]) {
  REVIEWING[index + 1] = () => {
    const other = view.focus.alternatives[index];
    return other && acceptTurn(other.segments);
  };
}

/** `typed` is the character, and `key` what it stands for outside a text box. */
function handleKey(key, typed = key) {
  queueAction(() => {
    if (!view?.focus || document.querySelector("dialog[open]")) return;
    if (state.editor) return state.editor.type(typed);
    return (state.splitting ? SPLITTING : REVIEWING)[key]?.();
  });
}

/** On a keyboard in another script, a key acts as the Latin letter or digit in its place. */
function resolveShortcut({ key, code }) {
  const place = /^(?:Key|Digit)(.)$/.exec(code)?.[1].toLowerCase();
  const name = key.length === 1 ? key.toLowerCase() : key;
  return name in REVIEWING || /^[a-z]$/.test(name) ? name : (place ?? name);
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.defaultPrevented || document.querySelector("dialog[open]")) return;
  const typed = event.key === "Tab" && event.shiftKey ? "ShiftTab" : event.key;
  const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey;
  let key = resolveShortcut(event);
  if (isCommand) {
    if (state.editor || key !== "z") return;
    key = event.shiftKey ? "y" : "u";
  } else if (actions.length) {
    if (/^F\d+$/.test(typed)) return;
  } else if (state.editor) {
    if (!state.editor.takes(typed)) return;
  } else if (event.altKey || !(key in REVIEWING || key in SPLITTING)) {
    return;
  } else if (key === "Enter" && event.target.matches("button, summary")) {
    return;
  }
  event.preventDefault();
  // A held key must not accept turns that nobody has seen.
  const mayRepeat = /^(Arrow|Backspace)/.test(typed) && !actions.length && (state.editor || key !== "Backspace");
  if (!event.repeat || mayRepeat) handleKey(key, typed);
});

document.addEventListener("click", ({ target }) => {
  const getDatasetValue = (name) => target.closest(`[data-${name}]`)?.dataset[name];
  if (target.matches("dialog")) return target.close();
  if (getDatasetValue("key")) return handleKey(getDatasetValue("key"));
  if (!getDatasetValue("turn") || target.closest(".editor") || !target.isConnected) return;
  if (!getSelection().isCollapsed) return;
  const [number, index, cut] = ["turn", "segment", "cut"].map((name) => Number(getDatasetValue(name)));
  const isChip = target.closest(".card .chip");
  getById("finder").close();
  queueAction(() => {
    if (cut >= 0) return ((state.splitting.index = cut), splitSegment());
    state.editor = state.splitting = null;
    if (number !== view.focus.number) return goToTurn(number);
    if (index >= 0) state.selected = index;
    return isChip ? editLabel("act") : renderPage();
  });
});

addEventListener("resize", () => view && renderPage());
addEventListener("pagehide", () => status && sessionStorage.setItem(status.journal, JSON.stringify(kept)));

queueAction(async () => {
  const { journal } = (await callApi("status")).status;
  Object.assign(kept, JSON.parse(sessionStorage.getItem(journal)));
  await requestView("look");
  pollStatus();
});
