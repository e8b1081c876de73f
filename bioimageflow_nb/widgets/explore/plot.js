// Shows an SVG that the kernel has drawn and escaped, and reports clicks and lassos. It is joined to viewer.js.

const TOLERANCE = 1.5; // How far a lasso's polygon may stray from the stroke, in the plot's pixels.

// Ramer, Douglas and Peucker's way to keep only the corners of a line.
function corners(points) {
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  const length = Math.hypot(x1 - x0, y1 - y0);
  const away = points.map(([x, y]) =>
    length ? Math.abs((x - x0) * (y1 - y0) - (y - y0) * (x1 - x0)) / length : Math.hypot(x - x0, y - y0),
  );
  const furthest = away.indexOf(Math.max(...away));
  if (away[furthest] <= TOLERANCE) return [points[0], points.at(-1)];
  return [...corners(points.slice(0, furthest + 1)), ...corners(points.slice(furthest)).slice(1)];
}

function controls({ get, set, watch }) {
  const bar = make("div", "bifv-controls");
  const change = (name, value) => set("settings", { ...get("settings"), [name]: value });
  let updates = [];

  function control({ name, label, options }) {
    const input = options
      ? make("select", "", { title: name }, ...options.map((each) => new Option(each ?? "none")))
      : make("input", "", { type: "checkbox", title: name });
    input.onchange = () => change(name, options ? options[input.selectedIndex] : input.checked);
    updates.push((settings) => {
      if (options) input.selectedIndex = options.indexOf(settings[name]);
      else input.checked = settings[name];
    });
    return make("label", "", {}, ...(options ? [label, input] : [input, label]));
  }

  const update = () => updates.forEach((each) => each(get("settings")));
  watch("controls", () => {
    updates = [];
    bar.replaceChildren(...get("controls").map(control));
    update();
  });
  watch("settings", update);
  return bar;
}

function drawing({ get, watch }, model) {
  const frame = make("div", "bifv-drawing");
  const trail = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
  trail.classList.add("bifv-trail");
  let stroke = null;

  function extend(event) {
    const svg = frame.firstElementChild;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    stroke.push([x, y]);
    trail.setAttribute("points", stroke.join(" "));
    svg.append(trail);
  }

  frame.onpointerdown = (event) => {
    if (event.button || !frame.firstElementChild) return;
    if (!frame.querySelector(".bifv-field")) {
      return model.send({ well: event.target.closest("[data-well]")?.dataset.well, shift: event.shiftKey });
    }
    frame.setPointerCapture(event.pointerId);
    stroke = [];
    extend(event);
  };
  frame.onpointermove = (event) => stroke && extend(event);
  frame.onpointerup = (event) => {
    if (stroke) model.send({ stroke: corners(stroke), shift: event.shiftKey });
    frame.onpointercancel();
  };
  frame.onpointercancel = () => {
    stroke = null;
    trail.remove();
  };
  // With Shift, the notebook would select cells.
  frame.onmousedown = (event) => event.shiftKey && (event.preventDefault(), event.stopPropagation());
  watch("svg", () => (frame.innerHTML = get("svg")));
  return frame;
}

function render({ model, el }) {
  const state = stateOf(model);
  const [caption, problem] = [make("div", "bifv-caption"), make("div", "bifv-caption bifv-fault")];
  state.watch("caption", () => (caption.textContent = state.get("caption")));
  state.watch("problem", () => (problem.textContent = state.get("problem")));
  el.classList.add("bifv-plot");
  el.append(make("div", "bifv-viewer", {}, controls(state), drawing(state, model), caption, problem));
}

export default { render };
