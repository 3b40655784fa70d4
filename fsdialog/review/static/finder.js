// The dialog that finds turns by their words or labels.

import { getById, createElement, replaceContent } from "./dom.js";
import { renderPreview } from "./render.js";

/** `search` takes a query and gives matches; `go` is called with the chosen turn's number. */
export function setUpFinder(search, go) {
  const [dialog, input, list] = ["finder", "query", "matches"].map(getById);
  let [matches, index, searching] = [[], 0, Promise.resolve()];

  function highlightMatch(number) {
    index = Math.max(0, Math.min(matches.length - 1, number));
    [...list.children].forEach((row, at) => row.classList.toggle("chosen", at === index));
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  input.oninput = () => {
    const query = input.value;
    searching = searching.then(async () => {
      if (query !== input.value) return;
      matches = query.trim() ? await search(query) : [];
      const nothing = query.trim() && createElement("p.quiet", {}, "No turn matches.");
      replaceContent(list, matches.length ? matches.map(renderPreview) : nothing);
      highlightMatch(0);
    });
  };

  input.onkeydown = async (event) => {
    if (event.isComposing || !["Enter", "ArrowUp", "ArrowDown"].includes(event.key)) return;
    event.preventDefault();
    await searching;
    if (event.key !== "Enter") return highlightMatch(index + (event.key === "ArrowUp" ? -1 : 1));
    if (!matches.length) return;
    dialog.close();
    go(matches[index].number);
  };

  return () => {
    dialog.showModal();
    input.select();
  };
}
