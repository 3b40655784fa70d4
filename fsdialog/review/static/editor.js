// The form for one label: its act, frames and cases, each with completion.

import { createElement, replaceContent } from "./dom.js";

const LEVELS = ["act", "frames", "cases"];
const TITLES = { act: "Act", frames: "Frames", cases: "Cases" };

/** Without letter case, accents and separators. */
const normaliseText = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f\s_-]/g, "").toLowerCase() || text;

/** Lower is better: the very name, its start, any part, its letters in order, its description. */
function rankMatch(name, description, typed) {
  const [whole, part] = [normaliseText(name), normaliseText(typed)];
  let at = 0;
  const hasLetters = [...part].every((letter) => (at = whole.indexOf(letter, at) + 1) > 0);
  const tests = [name === typed, whole === part, whole.startsWith(part), whole.includes(part)];
  return [...tests, hasLetters, normaliseText(description).includes(part)].indexOf(true);
}

export class Editor {
  /** `names` has [name, description] pairs by level. `close` gets the label, or null. */
  constructor(segment, level, names, close) {
    this.names = names;
    this.close = close;
    this.chosen = {
      act: segment.act ? [segment.act] : [],
      frames: [...segment.frames],
      cases: [...segment.cases],
    };
    this.input = createElement("input", { dir: "auto", placeholder: " ", spellcheck: false });
    Object.assign(this.input, { role: "combobox", ariaExpanded: "true" });
    this.input.setAttribute("aria-controls", "options");
    this.input.oninput = () => this.list();
    this.fields = createElement("div.fields");
    this.options = createElement("div.options", { id: "options", role: "listbox" });
    this.node = createElement("div.editor", {}, this.fields, this.options);
    this.node.onmousedown = (event) => event.target !== this.input && event.preventDefault();
    this.enter(level);
  }

  enter(level) {
    this.level = level;
    this.input.value = "";
    this.input.ariaLabel = TITLES[level];
    const renderField = (name) =>
      createElement(
        name === level ? "div.field.active" : "div.field",
        { onclick: (event) => event.target !== this.input && this.enter(name) },
        createElement("h3", {}, TITLES[name]),
        this.chosen[name].map((value) => createElement("bdi.token", {}, value)),
        name === level && this.input,
      );
    replaceContent(this.fields, LEVELS.map(renderField));
    this.list();
    this.input.focus({ preventScroll: true });
  }

  list() {
    const typed = this.input.value.trim();
    const known = new Map(this.names[this.level]);
    for (const name of this.chosen[this.level]) if (!known.has(name)) known.set(name, "");
    const isTaken = ({ name }) => Boolean(typed) && this.chosen[this.level].includes(name);
    this.offered = [...known]
      .map(([name, note]) => ({ name, note, rank: typed ? rankMatch(name, note, typed) : 0 }))
      .filter((option) => option.rank >= 0)
      .sort((one, other) => one.rank - other.rank || isTaken(one) - isTaken(other));
    if (typed && !known.has(typed)) this.offered.push({ name: typed, note: "Add this new name" });
    const rows = this.offered.map(({ name, note }, index) =>
      createElement(
        this.chosen[this.level].includes(name) ? "div.option.has" : "div.option",
        { id: `option-${index}`, role: "option", onclick: () => this.click(index) },
        createElement("bdi", {}, name),
        createElement("small", { dir: "auto", title: note }, note),
      ),
    );
    replaceContent(this.options, rows.length ? rows : createElement("p.quiet", {}, "Type a name."));
    this.highlight(typed ? 0 : -1);
  }

  highlight(index) {
    this.index = index;
    this.offered.forEach((_, number) => {
      this.options.children[number].ariaSelected = String(number === index);
    });
    this.input.setAttribute("aria-activedescendant", index < 0 ? "" : `option-${index}`);
    this.options.children[index]?.scrollIntoView({ block: "nearest" });
  }

  /** Take the highlighted name: as the act, or into a set, or out of it if nothing is typed. */
  pick() {
    if (this.index < 0) return false;
    const { name } = this.offered[this.index];
    const others = this.chosen[this.level].filter((other) => other !== name);
    const had = others.length < this.chosen[this.level].length && !this.input.value.trim();
    this.chosen[this.level] = this.level === "act" ? [name] : had ? others : [...others, name];
    this.enter(this.level);
    return true;
  }

  click(index) {
    this.index = index;
    this.pick();
    if (this.level === "act" && !this.names.frames.length && !this.names.cases.length) this.finish();
  }

  finish() {
    const { act: [act], frames, cases } = this.chosen;
    if (act) this.close({ act, frames, cases });
    else this.enter("act");
  }

  /** Whether the editor has a use for the key, which otherwise goes to the text box. */
  takes(key) {
    if (key === ",") return this.level !== "act";
    if (key === "Backspace") return !this.input.value;
    return ["Enter", "Escape", "Tab", "ShiftTab", "ArrowUp", "ArrowDown"].includes(key);
  }

  press(key) {
    const changeLevel = (by) => this.enter(LEVELS.at((LEVELS.indexOf(this.level) + by) % LEVELS.length));
    if (key === "Escape") this.close(null);
    else if (key === "ShiftTab") changeLevel(-1);
    else if (key === "ArrowUp") this.highlight(Math.max(-1, this.index - 1));
    else if (key === "ArrowDown") this.highlight(Math.min(this.offered.length - 1, this.index + 1));
    else if (key === "Backspace") {
      this.chosen[this.level].pop();
      this.enter(this.level);
    } else {
      const hasPicked = this.pick();
      if (key === "Enter") this.finish();
      if (key === "Tab" && (!hasPicked || this.level === "act")) changeLevel(1);
    }
  }

  /** A key that was pressed before the text box was there to take it. */
  type(key) {
    if (this.takes(key)) return this.press(key);
    if (key === "Backspace") this.input.value = [...this.input.value].slice(0, -1).join("");
    else if ([...key].length === 1) this.input.value += key;
    this.list();
  }
}
