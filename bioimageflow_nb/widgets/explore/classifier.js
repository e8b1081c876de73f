// Lets the user mark tiles and put them in classes. It is joined to viewer.js and tiles.js.

function scoreOf({ get, watch }) {
  const element = make("div", "bifv-score");
  const line = (cells, at) =>
    make("tr", "", {}, ...cells.map((text, column) => make(at && column ? "td" : "th", "", {}, `${text}`)));
  watch("score", () => {
    const { matrix = [], text = "", features = [], is_outdated } = get("score");
    const words = make("p", "", {}, text);
    words.title = features.join(", ");
    element.replaceChildren(make("table", "", {}, ...matrix.map(line)), words);
    element.style.opacity = is_outdated ? 0.4 : 1;
  });
  return element;
}

function render({ model, el }) {
  const state = stateOf(model);
  const { get, watch } = state;
  const view = make("div", "bifv-viewer bifv-sorter", { tabIndex: 0 });
  view.dataset.lmSuppressShortcuts = true; // In a notebook, a digit makes a heading of the cell.
  const marked = new Set();
  let table; // Rows go by position, so marks hold for one table.
  const send = (action, more) => model.send({ do: action, table, ...more });
  const offered = () => (get("offer").tiles ?? []).map(({ row }) => row);

  function mark() {
    const tiles = [...view.querySelectorAll(".bifv-tile")];
    const shown = new Set(tiles.map((tile) => +tile.dataset.row));
    marked.forEach((row) => shown.has(row) || marked.delete(row));
    tiles.forEach((tile) => tile.setAttribute("aria-pressed", marked.has(+tile.dataset.row)));
  }

  function sort(into) {
    if (marked.size) send("sort", { rows: [...marked], into });
    marked.clear();
    mark();
    view.focus({ preventScroll: true });
  }

  // Tiles stay where they can, since new guesses may arrive in the middle of a click or a drag.
  function fill(grid, tiles) {
    const kept = new Map([...grid.children].map((tile) => [tile.key, tile]));
    const fresh = tiles.map((about) => {
      const toggle = () => {
        if (!marked.delete(about.row)) marked.add(about.row);
        mark();
      };
      const [made, key] = [tileOf(about, toggle), `${table} ${about.row}`];
      const tile = kept.get(key) ?? Object.assign(made, { key, draggable: true });
      if (tile != made) {
        tile.querySelector("span")?.remove();
        tile.append(...made.querySelectorAll("span"));
      }
      tile.ondblclick = () => send("look", { row: about.row });
      tile.ondragstart = (event) => {
        event.dataTransfer.setData("application/x-cells", "");
        marked.add(about.row);
      };
      tile.ondragend = mark;
      return tile;
    });
    if (fresh.length != kept.size || fresh.some((tile, at) => tile != grid.children[at])) grid.replaceChildren(...fresh);
  }

  function binOf({ name, colour }, at) {
    const put = button(`${at + 1}  ${name}`, `Sort as ${name}`, () => sort(name));
    const head = make("div", "bifv-controls", {}, put, make("span", "bifv-count"));
    const bin = make("div", "bifv-bin", { style: `border-top-color: ${colour}` }, head, make("div", "bifv-tiles"));
    bin.ondragover = (event) => event.preventDefault();
    bin.ondrop = (event) => event.dataTransfer.types.includes("application/x-cells") && sort(name);
    return bin;
  }

  function markAll() {
    offered().forEach((row) => marked.add(row));
    mark();
  }

  view.onkeydown = (event) => {
    if (event.target.matches("select, input") || event.altKey) return;
    const bin = get("bins")[event.key - 1];
    const action = event.ctrlKey || event.metaKey
      ? { z: () => send("undo"), a: markAll }[event.key]
      : bin ? () => sort(bin.name) : ["Delete", "Backspace"].includes(event.key) && (() => sort(null));
    if (!action) return;
    event.preventDefault();
    action();
  };

  const menu = make("select", "", { title: "Cells to show", onchange: () => send("fetch", { mode: menu.value }) });
  const undo = button("Undo", "Undo (Ctrl+Z)", () => send("undo"));
  const bar = make(
    "div", "bifv-controls", {},
    make("label", "", {}, "Show", menu),
    button("Others", "Show other cells", menu.onchange),
    button("Mark all", "Mark all (Ctrl+A)", markAll),
    button("Unsort", "Take the marked cells out of their class (Delete)", () => sort(null)),
    undo,
    make("span", "bifv-count", {}, "Mark cells, then press a class's number."),
    brightness(view),
  );
  const words = make("span", "");
  const review = button("Review", "Show the cells that are now in their places", () => send("fetch", { mode: "changed cells" }));
  const keep = button("Keep these classes", "Give the cells below their former classes", () => send("keep", { rows: offered() }));
  const forget = button("Forget them", "Remove the changed cells from the file", () => send("forget"));
  const changed = make("div", "bifv-controls bifv-changed", {}, words, review, keep, forget);
  const [grid, bins, problem] = ["bifv-tiles bifv-offer", "bifv-bins", "bifv-caption bifv-fault"].map((name) => make("div", name));
  view.append(bar, changed, problem, grid, bins, scoreOf(state));

  function draw() {
    const offer = get("offer");
    const { modes = [], mode, tiles = [] } = offer;
    if (table !== offer.table) marked.clear();
    table = offer.table;
    if (`${modes}` != `${[...menu.options].map(({ value }) => value)}`) {
      menu.replaceChildren(...modes.map((each) => new Option(each, each)));
    }
    menu.value = mode;
    undo.disabled = !offer.can_undo;
    changed.hidden = !offer.changed;
    words.textContent = `${offer.changed} of the sorted cells have changed or gone, and no longer count.`;
    keep.hidden = mode != "changed cells";
    review.hidden = !keep.hidden || !modes.includes("changed cells");
    fill(grid, tiles);
    if (bins.children.length != get("bins").length) bins.replaceChildren(...get("bins").map(binOf));
    get("bins").forEach(({ count, tiles }, at) => {
      bins.children[at].querySelector(".bifv-count").textContent = `${count} sorted`;
      fill(bins.children[at].lastChild, tiles);
    });
    mark();
  }

  for (const name of ["offer", "bins"]) watch(name, draw);
  watch("problem", () => (problem.textContent = get("problem")));
  el.append(view);
}

export default { render };
