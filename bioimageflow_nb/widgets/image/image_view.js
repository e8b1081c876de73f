// The kernel draws the pictures. This file moves the camera, and keeps the last picture in place meanwhile.
// It is joined to viewer.js.

const AXIS_NAMES = { T: "Time", Z: "Z" };

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function short(value) {
  return Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(3));
}

function scaleBar(zoom, micrometres) {
  const perPixel = (micrometres ?? 1) / zoom;
  const power = 10 ** Math.floor(Math.log10(100 * perPixel));
  const length = power * [5, 2, 1].find((factor) => factor * power <= 100.001 * perPixel);
  const [size, unit] = !micrometres ? [1, "px"] : length >= 1000 ? [1000, "mm"] : length < 1 ? [0.001, "nm"] : [1, "µm"];
  return { width: length / perPixel, text: `${short(length / size)} ${unit}` };
}

function stage({ get, set, watch, cleanups }) {
  const canvas = make("canvas", "bifv-canvas", { tabIndex: 0 });
  const bar = make("div", "bifv-scale");
  const problem = make("div", "bifv-problem");
  let shown = null;
  let grabbed = null;

  const camera = () => get("camera") ?? get("about").home;
  const offset = (event) => [event.offsetY - canvas.clientHeight / 2, event.offsetX - canvas.clientWidth / 2];

  function move(y, x, zoom) {
    const { sizes } = get("about");
    set("camera", [clamp(y, 0, sizes.Y), clamp(x, 0, sizes.X), zoom]);
  }

  function zoomBy(factor, [down, across] = [0, 0]) {
    if (!shown) return;
    const [y, x, zoom] = camera();
    const next = clamp(zoom * factor, ...get("about").zooms);
    move(y + down / zoom - down / next, x + across / zoom - across / next, next);
  }

  function draw() {
    const [height, width] = [canvas.clientHeight, canvas.clientWidth];
    Object.assign(canvas, { height, width });
    bar.hidden = !shown;
    if (!shown || !camera()) return;
    const [y, x, zoom] = camera();
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: false });
    const corner = [width / 2 + (shown.left - x) * zoom, height / 2 + (shown.top - y) * zoom].map(Math.round);
    const size = [shown.bitmap.width, shown.bitmap.height].map((pixels) => (pixels * zoom) / shown.zoom);
    context.drawImage(shown.bitmap, ...corner, ...size);
    const scale = scaleBar(zoom, get("about").micrometres);
    bar.textContent = scale.text;
    bar.style.width = `${scale.width}px`;
  }

  watch("picture", async () => {
    const picture = get("picture");
    problem.textContent = picture.problem ?? "";
    const bitmap = picture.png && (await createImageBitmap(new Blob([picture.png])));
    if (picture !== get("picture")) return bitmap?.close();
    shown?.bitmap.close();
    shown = bitmap && { ...picture, bitmap };
    draw();
  });
  watch("camera", draw);

  canvas.onpointerdown = (event) => {
    if (event.button || !shown) return;
    canvas.setPointerCapture(event.pointerId);
    grabbed = { at: offset(event), camera: camera() };
  };
  canvas.onlostpointercapture = () => (grabbed = null);
  canvas.onpointerleave = () => set("cursor", null);
  canvas.onpointermove = (event) => {
    if (!shown) return;
    const [down, across] = offset(event);
    const [y, x, zoom] = grabbed?.camera ?? camera();
    if (grabbed) move(y - (down - grabbed.at[0]) / zoom, x - (across - grabbed.at[1]) / zoom, zoom);
    else set("cursor", [Math.floor(y + down / zoom), Math.floor(x + across / zoom)]);
  };
  canvas.ondblclick = (event) => zoomBy(event.shiftKey ? 0.5 : 2, offset(event));
  canvas.onwheel = (event) => {
    // Until the picture is clicked, the wheel goes on scrolling the notebook. A pinch arrives as Ctrl and wheel.
    if (!shown || !(event.ctrlKey || document.activeElement === canvas)) return;
    event.preventDefault();
    zoomBy(2 ** -clamp(event.deltaY / (event.ctrlKey || event.deltaMode ? 40 : 240), -0.5, 0.5), offset(event));
  };

  const resizing = new ResizeObserver(() => {
    if (canvas.clientWidth && canvas.clientHeight) set("screen", [canvas.clientHeight, canvas.clientWidth]);
    draw();
  });
  resizing.observe(canvas);
  cleanups.push(() => resizing.disconnect());

  const tools = make(
    "div",
    "bifv-zoom",
    {},
    button("+", "Zoom in", () => zoomBy(2)),
    button("−", "Zoom out", () => zoomBy(0.5)),
    button("Fit", "Reset the view", () => set("camera", null)),
  );
  const element = make("div", "bifv-stage", {}, canvas, bar, tools, problem);
  element.style.height = `${get("height")}px`;
  return element;
}

// Returns the row, and the function that shows a value in it.
function slider(name, size, choose, ...extras) {
  const input = make("input", "", { type: "range", min: 0, max: size - 1, title: name });
  const text = make("span", "bifv-place");
  const step = (by) => () => choose(clamp(input.valueAsNumber + by, 0, size - 1));
  input.oninput = step(0);
  const steps = [button("‹", `Step back: ${name}`, step(-1)), button("›", `Step on: ${name}`, step(1))];
  const row = make("div", "bifv-slider", {}, make("span", "bifv-axis", {}, name), input, ...extras, ...steps, text);
  return [row, (value, label) => ([input.value, text.textContent, text.title] = [value, label, label])];
}

function sliders({ get, set, watch }) {
  const element = make("div", "bifv-sliders");
  let built = null;
  let rows = {};
  const projected = make("input", "", { type: "checkbox", onchange: () => set("projected", projected.checked) });
  const max = make("label", "bifv-max", { title: "Maximum projection along Z" }, projected, "Max");

  function refresh() {
    const about = get("about");
    const sizes = { ...(about.rows > 1 && { Row: about.rows }), ...about.sliders };
    if (built !== JSON.stringify(sizes)) {
      built = JSON.stringify(sizes);
      // The slider of the rows is kept, since it may be in mid-drag.
      const kept = sizes.Row && rows.Row;
      rows = {};
      for (const [axis, size] of Object.entries(sizes)) {
        const move = (value) => {
          if (axis == "Z") set("projected", false);
          set("position", { ...get("position"), [axis]: value });
        };
        const extras = axis == "Z" ? [max] : [];
        const pick = (value) => set("row", value);
        if (axis == "Row") rows.Row = kept || slider(axis, size, pick);
        else rows[axis] = slider(AXIS_NAMES[axis] ?? axis, size, move, ...extras);
      }
      [...element.children].filter((child) => child !== kept?.[0]).forEach((child) => child.remove());
      element.append(...Object.values(rows).flatMap(([row]) => (row.parentNode ? [] : [row])));
    }
    for (const [axis, [, show]] of Object.entries(rows)) {
      const at = get("position")[axis] ?? 0;
      if (axis == "Row") show(get("row"), about.row_label);
      else show(at, axis == "Z" && get("projected") ? "all planes" : `${at} / ${sizes[axis] - 1}`);
    }
    projected.checked = get("projected");
  }

  ["about", "position", "projected", "row"].forEach((name) => watch(name, refresh));
  return element;
}

function channelControls(number, { get, set }) {
  const change = (changes) =>
    set("channels", get("channels").map((each, at) => (at == number ? { ...each, ...changes } : each)));
  const visible = make("input", "", { type: "checkbox", onchange: () => change({ visible: visible.checked }) });
  const color = make("input", "", { type: "color", title: "Colour", oninput: () => change({ color: color.value }) });
  const name = make("span", "bifv-name");
  const histogram = make("div", "bifv-histogram");
  const remark = make("div", "bifv-remark");
  const ends = (type, titles) => titles.map((title) => make("input", "", { type, title, step: "any" }));
  const handles = ends("range", ["Black point", "White point"]);
  const numbers = ends("number", ["Lowest value", "Highest value"]);

  for (const [inputs, event] of [[handles, "oninput"], [numbers, "onchange"]]) {
    inputs.forEach((input, end) => {
      input[event] = () => {
        const limits = (get("channels")[number].limits ?? [0, 1]).with(end, input.valueAsNumber);
        if (limits[0] < limits[1]) change({ limits });
        else refresh();
      };
    });
  }

  function refresh() {
    const channel = get("channels")[number];
    const { low = 0, high = 1, counts = [], note = "" } = get("picture").histograms?.[number] ?? {};
    const limits = channel.limits ?? [low, high];
    [visible.checked, color.value, name.textContent] = [channel.visible, channel.color, channel.name];
    remark.textContent = note;
    element.classList.toggle("bifv-off", !channel.visible);
    handles.forEach((handle, end) => Object.assign(handle, { min: low, max: high }, { value: limits[end] }));
    numbers.forEach((input, end) => (input.value = short(limits[end])));
    const tallest = Math.log1p(Math.max(1, ...counts));
    const tops = counts.map((count, bin) => `${(100 * bin) / (counts.length - 1)}% ${100 - (100 * Math.log1p(count)) / tallest}%`);
    histogram.style.clipPath = `polygon(${["0 100%", ...tops, "100% 100%"]})`;
  }

  const auto = button("Auto", "Fit the contrast to what is in view", () => change({ limits: null }));
  const element = make(
    "div",
    "bifv-layer",
    {},
    make("div", "bifv-line", {}, make("label", "", {}, visible, name), color),
    make("div", "bifv-contrast", {}, histogram, ...handles),
    make("div", "bifv-line bifv-limits", {}, numbers[0], auto, numbers[1]),
    remark,
  );
  return { element, refresh };
}

// What is drawn over the image: a box that shows it, and a slider for one of its settings.
function overlayControls(name, setting, range, { get, set }) {
  const visible = make("input", "", { type: "checkbox", onchange: () => set(`show_${name}`, visible.checked) });
  const input = make("input", "", { type: "range", ...range, oninput: () => set(setting, input.valueAsNumber) });
  const element = make("div", "bifv-layer", {}, make("div", "bifv-line", {}, make("label", "", {}, visible, name), input));
  const refresh = () =>
    ([element.hidden, visible.checked, input.value] = [!get("about")[`has_${name}`], get(`show_${name}`), get(setting)]);
  return { element, refresh };
}

// A menu of the labels that an OME-Zarr holds.
function labelSets({ get, set }) {
  const menu = make("select", "", { title: "The file's own labels", onchange: () => set("label_set", menu.value) });
  const element = make("div", "bifv-layer", {}, menu);
  function refresh() {
    const { label_sets: names = [], label_set: shown } = get("about");
    element.hidden = !names.length;
    menu.replaceChildren(...names.map((name) => new Option(name, name, false, name == shown)));
  }
  return { element, refresh };
}

// Keys that are pressed in the viewer are not the notebook's commands. Saving, running and leaving the cell still are.
function keepKey(event) {
  const isForNotebook = event.ctrlKey || event.metaKey || event.altKey || event.key == "Escape";
  if (!isForNotebook && !(event.key == "Enter" && event.shiftKey)) event.stopPropagation();
}

function panel(state) {
  const { get, watch } = state;
  const overlays = [
    overlayControls("labels", "opacity", { min: 0, max: 1, step: 0.05, title: "Opacity of the labels" }, state),
    labelSets(state),
    overlayControls("tracks", "tail", { min: 1, max: 100, title: "Length of the tracks, in frames" }, state),
  ];
  const facts = make("div", "bifv-facts");
  const element = make("div", "bifv-panel");
  let channels = null;

  function refresh() {
    if (channels?.length !== get("channels").length) {
      channels = get("channels").map((_, number) => channelControls(number, state));
      element.replaceChildren(...[...channels, ...overlays].map((each) => each.element), facts);
    }
    [...channels, ...overlays].forEach((each) => each.refresh());
    facts.textContent = get("about").facts;
  }

  ["channels", "picture", "about", "show_labels", "opacity", "show_tracks", "tail"].forEach((name) => watch(name, refresh));
  return element;
}

// A script that is joined after this one may add functions here, which get the state, the view and the model.
const extensions = [];

function render({ model, el }) {
  const state = stateOf(model);
  const readout = make("div", "bifv-readout");
  const hint = "Drag to pan. Click, then scroll to zoom.";
  state.watch("readout", () => (readout.textContent = state.get("readout") || hint));
  const main = make("div", "bifv-main", {}, stage(state), sliders(state), readout);
  const root = make("div", "bifv-viewer bifv-image-view", { onkeydown: keepKey }, main, panel(state));
  extensions.forEach((extend) => extend(state, root, model));
  el.append(root);
  return () => state.cleanups.forEach((cleanup) => cleanup());
}

export default { render };
