// The Annotator's buttons and keys, which are added to the viewer. It is joined to image_view.js and pen.js.

// The name, the key and the hint of each tool, by group.
const TOOL_GROUPS = {
  "": { move: ["Move", "V", "Drag to pan. With any tool, hold Space to pan."] },
  Scribbles: {
    brush: ["Brush", "B", "Paint a few strokes of each class."],
    eraser: ["Eraser", "E", "Rub out scribbles."],
  },
  Regions: {
    region: ["Draw", "R", "Drag around a region, or click its corners and press Enter."],
    remove: ["Remove", "X", "Click a region to remove it."],
  },
  Labels: {
    add: ["Add", "A", "Paint or circle a new object. Begin on an object to enlarge it."],
    erase: ["Erase", "W", "Rub out parts of objects."],
    delete: ["Delete", "D", "Click an object, or drag across several."],
    merge: ["Merge", "M", "Drag from one object to another, or click one and then the other."],
    split: ["Split", "S", "Draw a line right across an object."],
    revert: ["Revert", "U", "Click a corrected place to take back its last correction."],
  },
};
const TOOLS = Object.assign({}, ...Object.values(TOOL_GROUPS));
const BRUSH_SIZES = [1, 2, 3, 5, 7, 11, 15, 23, 31, 45, 61, 91, 131, 201, 301, 500];

function toolbar({ get, set, watch }, box) {
  const groups = Object.entries(TOOL_GROUPS).map(([title, tools]) => {
    const buttons = Object.entries(tools).map(([tool, [name, key]]) => {
      const each = button(name, `${name} (${key})`, () => set("tool", tool));
      watch("tool", () => each.setAttribute("aria-pressed", get("tool") == tool));
      return each;
    });
    return make("div", "bifa-group", {}, ...(title ? [make("span", "bifa-title", {}, title)] : []), ...buttons);
  });
  watch("about", () => (groups.at(-1).hidden = !get("about").has_labels));

  const undo = button("↶", "Undo (Ctrl+Z)", () => box.send({ do: "undo" }));
  const redo = button("↷", "Redo (Ctrl+Shift+Z)", () => box.send({ do: "redo" }));
  watch("status", () => ([undo.disabled, redo.disabled] = [!get("status").can_undo, !get("status").can_redo]));
  return make("div", "bifa-toolbar", {}, ...groups, make("div", "bifa-group bifa-history", {}, undo, redo));
}

function chooseClass({ get, set }, number) {
  if (!get("palette")[number]) return;
  set("current_class", get("palette")[number].name);
  if (get("tool") != "region") set("tool", "brush");
}

function sidebar(state) {
  const { get, set, watch } = state;
  const classes = make("div", "bifa-classes");
  function listClasses() {
    const buttons = get("palette").map(({ name, color }, number) => {
      const each = button("", name, () => chooseClass(state, number));
      const swatch = make("span", "bifa-swatch");
      swatch.style.background = color;
      each.append(swatch, make("span", "bifv-name", {}, name), make("kbd", "", {}, number < 9 ? `${number + 1}` : ""));
      each.setAttribute("aria-pressed", name == get("current_class"));
      return each;
    });
    classes.replaceChildren(...buttons);
  }
  ["palette", "current_class"].forEach((name) => watch(name, listClasses));

  const width = make("span");
  const size = make("input", "", { type: "range", min: 0, max: BRUSH_SIZES.length - 1, title: "Brush size ([ and ])" });
  size.oninput = () => set("brush_size", BRUSH_SIZES[size.value]);
  watch("brush_size", () => {
    width.textContent = `${get("brush_size")} px`;
    size.value = BRUSH_SIZES.findIndex((each) => each >= get("brush_size"));
  });

  function toggle(name, text, title) {
    const input = make("input", "", { type: "checkbox", onchange: () => set(name, input.checked) });
    watch(name, () => (input.checked = get(name)));
    return Object.assign(make("label", "", {}, input, text), { title });
  }
  const opacity = make("input", "", { type: "range", min: 0, max: 1, step: 0.05, title: "Opacity of the prediction" });
  opacity.oninput = () => set("prediction_opacity", opacity.valueAsNumber);
  watch("prediction_opacity", () => (opacity.value = get("prediction_opacity")));
  const note = make("div", "bifa-note");
  const showNote = () => (note.textContent = get("is_predicting") ? "Updating…" : (get("prediction").note ?? ""));
  ["prediction", "is_predicting"].forEach((name) => watch(name, showNote));

  const planes = make("select", "", { title: "Planes with hand work" });
  planes.onchange = () => set("position", { ...get("position"), ...get("status").planes[planes.value] });
  watch("status", () => {
    const names = (get("status").planes ?? []).map((plane) => Object.entries(plane).flat().join(" "));
    planes.replaceChildren(new Option("Go to a plane with work…", ""), ...names.map((name, at) => new Option(name, at)));
    [planes.hidden, planes.options[0].hidden] = [!names.length, true];
  });

  const line = (...parts) => make("div", "bifv-line", {}, ...parts);
  return make(
    "div",
    "bifv-layer bifa-sidebar",
    {},
    classes,
    line(width, size),
    line(toggle("show_marks", "scribbles and regions", "Show or hide (H)")),
    line(toggle("show_prediction", "prediction", "Show or hide (P)"), opacity),
    note,
    planes,
  );
}

// Returns the line under the toolbar, which says what is saved and what is not, and the function that refreshes it.
function statusLine({ get }, box) {
  const [hint, saved] = [make("span", "bifa-hint"), make("span", "bifa-saved", { role: "status" })];
  const alert = make("div", "bifa-alert", { role: "alert" });
  const choice = (text, command) => button(text, text, () => box.send({ do: command }));
  let alerted = null;

  function refresh() {
    const { summary, question, outdated = [] } = get("status");
    const late = [...box.waiting.values()].filter((each) => each.isLate).length;
    const { advice, problem } = box.answer;
    hint.textContent = advice ?? TOOLS[get("tool")][2];
    hint.classList.toggle("bifa-advice", Boolean(advice));
    const word = late || problem ? "Not saved" : box.waiting.size ? "Saving…" : "Saved";
    saved.textContent = summary && !question ? `${summary} · ${word}` : "";

    const [count, are] = late ? [late, late > 1 ? "s are" : " is"] : [outdated.length, outdated.length > 1 ? "s are" : " is"];
    const text = late
      ? `${count} change${are} not saved, as the kernel has not answered. Wait if it is busy. If it has stopped, run this cell again and redo what is dashed.`
      : problem || question || (count ? `${count} correction${are} not applied, as the objects at the red rings have changed since.` : "");
    if (text == alerted) return; // A button that is replaced between press and release gets no click.
    const choices = question ? [choice("Keep that work", "keep"), choice("Start afresh", "afresh")] : count ? [choice("Set aside", "set_aside")] : [];
    alert.replaceChildren(make("span", "", {}, (alerted = text)), ...(late ? [] : choices));
    alert.hidden = !text;
  }
  return [make("div", "bifa-status", {}, hint, saved), alert, refresh];
}

// Says whether the key was one of ours.
function press(event, state, box, drawing) {
  const { get, set } = state;
  const key = event.key.toLowerCase();
  if ((event.ctrlKey || event.metaKey) && !event.altKey) {
    if (!["z", "y"].includes(key)) return false;
    if (!drawing.cancel()) box.send({ do: key == "y" || event.shiftKey ? "redo" : "undo" });
    return true;
  }
  const axis = ["Z", "T"].find((each) => get("about").sliders?.[each]);
  const turn = (by) =>
    axis && set("position", { ...get("position"), [axis]: clamp(get("position")[axis] + by, 0, get("about").sliders[axis] - 1) });
  const leaf = (by) => set("row", clamp(get("row") + by, 0, get("about").rows - 1));
  const size = get("brush_size");
  const actions = {
    "[": () => set("brush_size", BRUSH_SIZES.findLast((each) => each < size) ?? size),
    "]": () => set("brush_size", BRUSH_SIZES.find((each) => each > size) ?? size),
    " ": () => drawing.pan(true),
    h: () => set("show_marks", !get("show_marks")),
    l: () => set("show_labels", !get("show_labels")),
    p: () => set("show_prediction", !get("show_prediction")),
    arrowup: () => turn(1),
    arrowdown: () => turn(-1),
    arrowright: () => leaf(1),
    arrowleft: () => leaf(-1),
  };
  if (key == "escape") return drawing.cancel();
  if (key == "enter") return !event.shiftKey && drawing.closeRegion();
  if (event.target.matches("input, button") && (key == " " || key.startsWith("arrow"))) return false;
  const tool = Object.keys(TOOLS).find((each) => TOOLS[each][1].toLowerCase() == key);
  if (tool && (get("about").has_labels || !(tool in TOOL_GROUPS.Labels))) set("tool", tool);
  else if (/^[1-9]$/.test(key)) chooseClass(state, key - 1);
  else if (Object.hasOwn(actions, key)) actions[key]();
  else return false;
  return true;
}

extensions.push((state, root, model) => {
  const box = outbox(model, state.cleanups, () => (refresh(), drawing.draw()));
  const stageElement = root.querySelector(".bifv-stage");
  const drawing = pen(state, stageElement, box);
  const [line, alert, refresh] = statusLine(state, box);
  state.watch("status", refresh);
  state.watch("tool", () => (delete box.answer.advice, refresh()));

  const [bar, side, viewerPanel] = [toolbar(state, box), sidebar(state), root.querySelector(".bifv-panel")];
  root.classList.add("bifa-annotator");
  root.prepend(bar, line);
  stageElement.append(alert); // Over the picture, which must not move under a stroke.
  root.append(make("div", "bifa-panel", {}, side, viewerPanel));
  const readout = root.querySelector(".bifv-readout");
  state.watch("readout", () => (readout.textContent = state.get("readout") || "Hold Space to pan. Scroll to zoom."));

  // The keys work as long as the picture has the focus.
  for (const part of [bar, side]) part.addEventListener("click", (event) => event.target.closest("button") && drawing.focus());
  root.addEventListener("keyup", (event) => event.key == " " && drawing.pan(false));
  // On the window, since Jupyter Notebook takes Ctrl+Z on its way down to the view.
  function onKey(event) {
    const isOurs = root.contains(event.target) && !event.target.matches("input[type=number], select");
    if (!isOurs || !press(event, state, box, drawing)) return;
    event.preventDefault();
    event.stopPropagation();
  }
  window.addEventListener("keydown", onKey, true);
  state.cleanups.push(() => window.removeEventListener("keydown", onKey, true));
});
