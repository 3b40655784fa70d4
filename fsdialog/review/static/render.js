// Draws what the server sends. Nothing here changes the page's state.

import { getById, formatCount, createElement, replaceContent, createKeyButton, formatPercent, sliceText } from "./dom.js";

const GOLDEN_ANGLE = 137.5;
const DOUBTFUL = 0.7;
const hues = new Map();

/** Each act keeps the hue it first got, and those handed out together are far apart. */
export function getHue(act) {
  if (!hues.has(act)) hues.set(act, (250 + hues.size * GOLDEN_ANGLE) % 360);
  return hues.get(act);
}

function applyTint(node, act) {
  if (act) node.style.setProperty("--hue", getHue(act));
  return node;
}

function renderChip(segment, withMark) {
  const { act, frames, cases, guess, confidence } = segment;
  if (!act) return createElement("span.chip.blank", {}, "no label yet");
  const renderLevel = (kind, names) =>
    names.length > 0 && createElement(`bdi.${kind}`, { title: kind }, names.join(", "));
  const mark = guess ? confidence !== null && formatPercent(confidence) : "✓";
  const node = createElement(
    guess ? "span.chip.guess" : "span.chip",
    {},
    createElement("b", {}, act),
    renderLevel("frames", frames),
    renderLevel("cases", cases),
    withMark && mark && createElement(guess && confidence < DOUBTFUL ? "small.low" : "small", {}, mark),
  );
  return applyTint(node, act);
}

export const serialiseLabelling = ({ span, act, frames, cases }) => JSON.stringify([span, act, frames, cases]);

/**
 * Each segment's words over its label. Labels with no span follow the whole text.
 * Segments that are also in `beside` are faded, so that the differences stand out.
 */
function renderSegments(text, list, { marks = false, selected = -1, words, beside = [] } = {}) {
  const nodes = list.map((segment, index) => {
    const isSelected = index === selected;
    const content = segment.span && ((isSelected && words) || sliceText(text, segment.span));
    const node = createElement(
      isSelected ? "span.segment.selected" : "span.segment",
      {},
      content && createElement("span.words", {}, content),
      renderChip(segment, marks),
    );
    node.classList.toggle("same", beside.some((other) => serialiseLabelling(other) === serialiseLabelling(segment)));
    node.dataset.segment = index;
    return applyTint(node, segment.act);
  });
  const isCovered = list.length > 0 && list.every((segment) => segment.span);
  const whole = !isCovered && createElement(text.trim() ? "span.whole" : "span.whole.silent", {}, text);
  const row = createElement("div.segments", {}, whole, isCovered ? insertGaps(text, list, nodes) : nodes);
  row.dir = getTextDirection(text);
  return row;
}

/** What lies in no segment, such as a question mark or an emoji, stands between them. */
function insertGaps(text, list, nodes) {
  const points = [...text];
  const renderGap = (index) => {
    const content = points.slice(list[index - 1]?.span[1], list[index]?.span[0]).join("").trim();
    return content && createElement("span.gap", {}, content);
  };
  return [...nodes.flatMap((node, index) => [renderGap(index), node]), renderGap(list.length)];
}

/** By the text's first letter alone; `dir=auto` would also read the labels. */
export function getTextDirection(text) {
  const probe = createElement("bdi", {}, text);
  return probe.matches(":dir(rtl)") ? "rtl" : "ltr";
}

/** A segment's words with a mark at each place where it can be split. */
function renderSplitPoints(text, [start, end], { cuts, index }) {
  const points = [...text];
  const edges = [start, ...cuts, end];
  return edges.slice(1).flatMap((edge, number) => {
    const mark = number < cuts.length && createElement(number === index ? "span.cut.chosen" : "span.cut");
    if (mark) mark.dataset.cut = number;
    return [points.slice(edges[number], edge).join(""), mark];
  });
}

function renderAlternatives(turn, focus) {
  const rows = focus.alternatives.map((other, index) => {
    const likelihood = other.probability === null ? "your edit" : formatPercent(other.probability);
    const sameSpans = other.segments.length === 1 && turn.segments.length === 1;
    const content =
      sameSpans || other.segments.every((segment) => !segment.span)
        ? createElement("div.segments", {}, other.segments.map((segment) => renderChip(segment)))
        : renderSegments(turn.text, other.segments, { beside: turn.segments });
    const key = String(index + 1);
    return createKeyButton(key, key, [content, createElement("small", {}, likelihood)], ".alternative");
  });
  return rows.length > 0 && createElement("div.alternatives", {}, createElement("h3", {}, "Or choose"), rows);
}

function renderAdvice(turn, focus, splitting, isNewcomer) {
  if (splitting) return "Choose where the second segment starts.";
  if (focus.contested) return "The file was changed elsewhere, and disagrees with your edit. Keep the file’s labels, or choose yours.";
  if (turn.segments.some((segment) => !segment.act)) return "Press A to name the act, or S to split the words first.";
  if (isNewcomer && turn.open) return "Dashed labels are the model’s predictions, with their confidence. Press Enter if they are all right, or correct them first.";
  return "";
}

function renderTurnCard(turn, focus, { selected, splitting, editor, isNewcomer, breaches }) {
  const words = splitting && renderSplitPoints(turn.text, turn.segments[selected].span, splitting);
  const note = !editor && renderAdvice(turn, focus, splitting, isNewcomer);
  return createElement(
    "section.card",
    { id: "card", dir: "ltr" },
    renderSegments(turn.text, turn.segments, { marks: true, selected, words }),
    breaches.map((breach) => createElement("p.advice.breach", {}, breach)),
    note && createElement("p.advice", {}, note),
    editor?.node ?? (!splitting && renderAlternatives(turn, focus)),
  );
}

export function drawDialogue(focus, state) {
  const rows = focus.turns.map((turn) => {
    const isFocus = turn.number === focus.number;
    const labelled = turn.segments.some((segment) => segment.act) ? turn.segments : [];
    const row = createElement(
      isFocus ? "div.turn.current" : "div.turn",
      {},
      createElement("span.speaker", { title: turn.speaker }, createElement("bdi", {}, turn.speaker)),
      isFocus ? renderTurnCard(turn, focus, state) : renderSegments(turn.text, labelled),
    );
    row.dataset.turn = turn.number;
    row.dataset.voice = focus.speakers.indexOf(turn.speaker) % 4;
    return row;
  });
  const isDone = !focus.contested && !focus.turns.find((turn) => turn.number === focus.number).open;
  replaceContent(
    getById("place"),
    createElement("span.name", { title: focus.dialogue }, "Dialogue ", createElement("bdi", {}, focus.dialogue)),
    createElement("span", {}, `turn ${formatCount(focus.index + 1)} of ${formatCount(focus.length)}`),
    isDone && createElement("span.done", {}, "✓ reviewed"),
  );
  // The card stays at one height, so that the eyes need not look for it.
  const pane = replaceContent(getById("dialogue"), rows);
  pane.dir = getTextDirection(focus.turns.map(({ text }) => text.slice(0, 40)).join(" "));
  const { offsetTop, offsetHeight } = getById("card").parentNode;
  const room = Math.min(0.34 * pane.clientHeight, pane.clientHeight - offsetHeight - 16);
  pane.scrollTop = offsetTop - Math.max(24, room);
  getById("card").querySelector(".chosen, .selected .chip")?.scrollIntoView({ block: "nearest" });
}

export function renderPreview({ number, place, text, acts, confidence }) {
  const node = createElement(
    "button.preview",
    { tabIndex: -1 },
    createElement("span.text", { dir: "auto" }, text),
    createElement("small.where", {}, createElement("bdi", {}, acts.join(" · ") || place)),
    confidence !== null && createElement("small", {}, `${formatPercent(confidence)} sure`),
  );
  node.dataset.turn = number;
  node.title = place;
  return node;
}

export function drawUpcoming(upcoming, inFileOrder) {
  getById("order").textContent = inFileOrder ? "File order" : "Doubtful first";
  const nothing = createElement("p.quiet", {}, "Nothing else is waiting.");
  replaceContent(getById("upcoming"), upcoming.length ? upcoming.map(renderPreview) : nothing);
}

export function drawStatus(status, isOffline) {
  const { file, total, left, recent, unlearnt } = status;
  document.title = `${file} · fsdialog review`;
  getById("file").textContent = file;
  getById("saved").textContent = status.saved ? "Saved in the file" : "Saved in the journal";
  getById("saved").title = status.saved ? "" : status.journal;
  Object.assign(getById("progress"), { max: total || 1, value: total - left });
  getById("count").textContent = `${formatCount(total - left)} of ${formatCount(total)} turns reviewed`;

  const verb = status.hasModel ? "Retrain" : "Train";
  const label = unlearnt ? `${verb} with ${formatCount(unlearnt)} new` : verb;
  getById("retrain-text").textContent = status.learning ? "Learning…" : label;
  getById("retrain").className = status.learning ? "busy" : unlearnt >= 20 ? "due" : "";

  const changed = recent.filter(Boolean).length;
  replaceContent(
    getById("recent"),
    recent.length > 0 && [
      createElement("h2", {}, "Lately"),
      createElement("div.ticks", {}, recent.map((wrong) => createElement(wrong ? "i.wrong" : "i"))),
      createElement("p.quiet", {}, `You corrected ${changed} of the last ${recent.length} predictions.`),
    ],
  );
  drawNotices(status, isOffline);
}

let lastNotices = "";

function drawNotices({ fileProblem, homeless, left, total }, isOffline) {
  const isFinished = total > 0 && left === 0;
  const notices = JSON.stringify([fileProblem, homeless, isFinished, isOffline]);
  if (notices === lastNotices) return;
  lastNotices = notices;
  replaceContent(
    getById("notices"),
    isOffline &&
      createElement("p", {}, "The server has stopped. Every edit that you saw is on disk; run the same command again to carry on."),
    fileProblem &&
      createElement("p", {}, `Your edits are safe in the journal, but are not reaching the file. ${fileProblem}`),
    homeless.length > 0 &&
      createElement(
        "details",
        {},
        createElement("summary", {}, "Some turns that you corrected were reworded or removed elsewhere. The journal keeps these edits."),
        homeless.map((line) => createElement("div", { dir: "auto" }, line)),
      ),
    isFinished && createElement("p.good", {}, "Every turn has been reviewed."),
  );
}

const KEYS = {
  review: [
    ["Enter", "Enter", "Accept", ".primary"],
    ["a", "A", "Edit label"],
    ["s", "S", "Split"],
    ["m", "M", "Merge"],
    ["Next", "← →", "Segment"],
    ["n", "N", "Skip"],
    ["b", "B", "Back"],
    ["u", "U", "Undo"],
  ],
  split: [
    ["Enter", "Enter", "Split here", ".primary"],
    ["Next", "← →", "Move"],
    ["Escape", "Esc", "Cancel"],
  ],
  edit: [
    ["Enter", "Enter", "Set the label", ".primary"],
    ["ArrowDown", "↑ ↓", "Choose"],
    ["Tab", "Tab", "Complete, or next field"],
    ["Escape", "Esc", "Cancel"],
  ],
};
KEYS.unplaced = KEYS.review.toSpliced(2, 2, ["+", "+", "Add label"], ["Delete", "Del", "Remove"]);

export function drawKeys(mode) {
  const footer = getById("keys");
  if (footer.dataset.mode === mode) return;
  footer.dataset.mode = mode;
  replaceContent(footer, KEYS[mode].map((key) => createKeyButton(...key)));
}

let toastTimer;

export function showToast(message) {
  const node = getById("toast");
  node.textContent = message[0].toUpperCase() + message.slice(1);
  node.classList.add("shown");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.classList.remove("shown"), 2000 + 40 * message.length);
}
