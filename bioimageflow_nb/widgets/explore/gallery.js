// Shows the pages of tiles that the kernel sends. It is joined to viewer.js and tiles.js.

function pageOf(part, { get, watch }, model) {
  const [title, grid] = [make("span", "bifv-count"), make("div", "bifv-tiles")];
  const turn = (step) => () => model.send({ part, page: get(part).page + step });
  const [back, on] = [button("‹", `Previous ${part}`, turn(-1)), button("›", `Next ${part}`, turn(1))];
  const section = make("div", `bifv-${part}`, {}, make("div", "bifv-controls", {}, title, back, on), grid);

  function mark() {
    const isPicked = (tile) => tile.is_picked ?? tile.row === get("current");
    get(part).tiles.forEach((tile, at) => grid.children[at]?.setAttribute("aria-pressed", isPicked(tile)));
  }

  watch(part, () => {
    const { tiles, page, pages } = get(part);
    grid.replaceChildren(...tiles.map((tile) => tileOf(tile, () => model.send({ part, row: tile.row }))));
    title.textContent = get(part).title;
    section.hidden = !tiles.length;
    [back.disabled, on.disabled] = [page == 0, page >= pages - 1];
    mark();
  });
  watch("current", mark);
  return section;
}

function render({ model, el }) {
  const state = stateOf(model);
  const view = make("div", "bifv-viewer");
  const [count, notice, line] = [make("b", "bifv-total"), make("div", "bifv-caption bifv-fault"), make("code", "")];
  const hint = make("div", "bifv-caption");
  const clear = button("Clear", "Choose nothing", () => model.send({}));
  // A page that is not served securely has no clipboard, and there the line is left selected.
  const copy = button("Copy", "Copy this line", () => {
    getSelection().selectAllChildren(line);
    navigator.clipboard?.writeText(line.textContent);
  });
  const python = make("div", "bifv-python", {}, line, copy);
  state.watch("head", () => {
    const head = state.get("head");
    [count.textContent, notice.textContent, line.textContent] = [head.count, head.notice, head.line];
    hint.textContent = head.hint;
    clear.hidden = python.hidden = !head.line;
  });
  const parts = ["sites", "rows"].map((part) => pageOf(part, state, model));
  view.append(make("div", "bifv-controls", {}, count, brightness(view), clear), notice, hint, ...parts, python);
  el.classList.add("bifv-gallery");
  el.append(view);
}

export default { render };
