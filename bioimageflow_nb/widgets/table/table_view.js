// Shows the one page of a table that the kernel sends. It is joined to viewer.js.

const TYPING_PAUSE = 250;

function header({ get, set, watch }) {
  const line = make("tr", "");
  let headings = [];

  function heading({ name, is_number }, number) {
    const sorter = make("button", "", { type: "button", textContent: name });
    sorter.onclick = () => {
      const [column, descending] = get("sort") ?? [];
      set("sort", column !== number ? [number, false] : descending ? null : [number, true]);
    };
    const hint = is_number ? "5, >5, <=5, !=5 or 5..9" : "a part of the text, or =all of it";
    const filter = make("input", "", { type: "search", placeholder: "filter", title: `Filter ${name}: ${hint}` });
    let timer;
    filter.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(() => set("filters", { ...get("filters"), [number]: filter.value }), TYPING_PAUSE);
    };
    return { filter, cell: make("th", is_number ? "bifv-number" : "", {}, sorter, filter) };
  }

  function mark() {
    const [column, descending] = get("sort") ?? [];
    headings.forEach(({ filter, cell }, number) => {
      if (document.activeElement !== filter) filter.value = get("filters")[number] ?? "";
      cell.ariaSort = column !== number ? null : descending ? "descending" : "ascending";
    });
  }

  function build() {
    headings = get("columns").map(heading);
    line.replaceChildren(...(get("has_thumbnails") ? [make("th", "")] : []), ...headings.map(({ cell }) => cell));
    mark();
  }

  for (const name of ["columns", "has_thumbnails"]) watch(name, build);
  for (const name of ["filters", "sort"]) watch(name, mark);
  return make("thead", "", {}, line);
}

function body({ get, set, watch }) {
  const element = make("tbody", "");

  function line({ row, cells, thumbnail }) {
    const picture = thumbnail ? [make("img", "", { src: thumbnail, alt: "" })] : [];
    const parts = cells.map((text, at) => make("td", get("columns")[at]?.is_number ? "bifv-number" : "", {}, text));
    parts.forEach((part) => (part.title = part.textContent));
    if (get("has_thumbnails")) parts.unshift(make("td", "bifv-thumbnail", {}, ...picture));
    const choose = () => set("selected", row);
    return make("tr", "", { tabIndex: 0, onclick: choose, onkeydown: (event) => event.key == " " && choose() }, ...parts);
  }

  function mark() {
    get("shown").rows.forEach(({ row }, at) => element.children[at]?.setAttribute("aria-selected", row === get("selected")));
  }

  watch("shown", () => {
    element.replaceChildren(...get("shown").rows.map(line));
    mark();
  });
  watch("selected", mark);
  return element;
}

function footer({ get, set, watch }, model) {
  const count = make("span", "bifv-count");
  const fault = make("span", "bifv-fault");
  const all = button("Show all", "Show all rows", () => model.send({}));
  const turn = (page) => () => set("page", Math.max(0, Math.min(page(), get("shown").pages - 1)));
  const back = [button("«", "First page", turn(() => 0)), button("‹", "Previous page", turn(() => get("page") - 1))];
  const on = [button("›", "Next page", turn(() => get("page") + 1)), button("»", "Last page", turn(() => Infinity))];
  watch("shown", () => {
    const { summary, problem, page, pages, has_notice, is_narrowed } = get("shown");
    count.classList.toggle("bifv-fault", has_notice);
    all.hidden = !is_narrowed;
    [count.textContent, fault.textContent] = [summary, problem];
    back.forEach((each) => (each.disabled = page == 0));
    on.forEach((each) => (each.disabled = page >= pages - 1));
  });
  return make("div", "bifv-footer", {}, count, fault, all, ...back, ...on);
}

function render({ model, el }) {
  const state = stateOf(model);
  const table = make("div", "bifv-scroll", {}, make("table", "", {}, header(state), body(state)));
  el.append(make("div", "bifv-viewer bifv-table-view", {}, table, footer(state, model)));
}

export default { render };
