// Turns the pointer's moves into strokes, and draws what lies over the viewer's picture.
// A stroke stays dashed until the kernel has answered that it is on the disk.

const BRUSHES = ["brush", "eraser", "add", "erase"];
const PATIENCE_MS = 2500;
const CLICK_PIXELS = 4;

const same = (first, second) => JSON.stringify(first) == JSON.stringify(second);

// What has been sent to the kernel and has no answer yet. `report` is called whenever that changes.
function outbox(model, cleanups, report) {
  const box = { waiting: new Map(), answer: {} };
  box.send = (message) => {
    const id = `${Date.now()}-${Math.random()}`;
    const entry = { ...message, isLate: false };
    box.waiting.set(id, entry);
    box.answer = {};
    setTimeout(() => box.waiting.has(id) && ((entry.isLate = true), report()), PATIENCE_MS);
    report();
    model.send({ ...message, id });
  };
  const hear = (answer) => {
    if (!box.waiting.delete(answer.answers)) return;
    if (!box.answer.problem) box.answer = answer; // The next stroke's success must not hide a loss.
    report();
  };
  model.on("msg:custom", hear);
  cleanups.push(() => model.off("msg:custom", hear));
  return box;
}

function pen({ get, set, watch, cleanups }, stageElement, box) {
  const canvas = stageElement.querySelector("canvas");
  const sheet = make("canvas", "bifa-sheet");
  canvas.after(sheet);
  const layers = { picture: null, prediction: null };
  let stroke = null; // Under the pointer now.
  let begun = null; // A region's corners so far, or the first click of a merge.
  let hover = null;
  let isPanning = false;

  const camera = () => get("camera") ?? get("about").home;
  const place = () => layers.picture?.place;
  const isDrawing = () => get("tool") != "move" && !isPanning && place();
  const colourOf = (name) => get("palette").find((each) => each.name == name)?.color;

  function pointAt(event) {
    const [y, x, zoom] = camera();
    const { top, left } = canvas.getBoundingClientRect();
    const [down, across] = [event.clientY - top - canvas.clientHeight / 2, event.clientX - left - canvas.clientWidth / 2];
    return [y + down / zoom, x + across / zoom];
  }

  function draw() {
    const [height, width] = [canvas.clientHeight, canvas.clientWidth];
    Object.assign(sheet, { height, width });
    canvas.style.cursor = isDrawing() ? "crosshair" : "grab";
    if (!place() || !camera()) return;
    const [y, x, zoom] = camera();
    const context = Object.assign(sheet.getContext("2d"), { imageSmoothingEnabled: false, lineJoin: "round" });
    const onScreen = ([row, column]) => [width / 2 + (column - x) * zoom, height / 2 + (row - y) * zoom];

    function lay(layer, opacity) {
      if (!layer?.bitmap || !same(layer.place, place())) return;
      const size = [layer.bitmap.width, layer.bitmap.height].map((pixels) => (pixels * zoom) / (layer.zoom ?? 1));
      context.globalAlpha = opacity;
      context.drawImage(layer.bitmap, ...onScreen([layer.top, layer.left]).map(Math.round), ...size);
      context.globalAlpha = 1;
    }

    function trace(points, strokeStyle, lineWidth, dashes = []) {
      Object.assign(context, { strokeStyle, lineWidth, lineCap: dashes.length ? "butt" : "round" });
      context.setLineDash(dashes);
      context.beginPath();
      [points[0], ...points].forEach((point) => context.lineTo(...onScreen(point)));
      context.lineTo(...onScreen(points.at(-1)).map((at) => at + 0.01)); // Or a click would leave no dot.
      context.stroke();
    }

    function ring(point, radius, strokeStyle, lineWidth) {
      Object.assign(context, { strokeStyle, lineWidth }).setLineDash([]);
      context.beginPath();
      context.arc(...onScreen(point), radius, 0, 2 * Math.PI);
      context.stroke();
    }

    if (get("show_prediction")) lay(layers.prediction, get("prediction_opacity"));
    if (get("show_marks")) lay(layers.picture, 1);
    for (const line of get("status").outdated ?? []) {
      if (same(line.plane, place().plane)) ring(line.points[0], 12, "#ff4136", 3);
    }
    for (const each of [...box.waiting.values(), begun, stroke]) {
      for (const { plane, points, size } of each?.row === place().row ? each.lines : []) {
        if (!same(plane, place().plane)) continue;
        const colour = ["brush", "region"].includes(each.do) ? colourOf(each.class) : "#fff";
        const lineWidth = Math.max(2, BRUSHES.includes(each.do) ? size * zoom : 0);
        context.globalAlpha = each.isLate ? 0.35 : 0.7;
        trace(points, colour, lineWidth);
        context.globalAlpha = 1;
        if ("isLate" in each) trace(points, each.isLate ? "#ff4136" : "#fff", 2, [5, 5]);
        if (each.isLate || each == begun) ring(points[0], 5, each.isLate ? "#ff4136" : "#fff", 2);
      }
    }
    if (hover && begun?.do == "region") trace([begun.lines[0].points.at(-1), hover], "#fff", 1, [3, 3]);
    if (hover && isDrawing() && BRUSHES.includes(get("tool"))) {
      [["#000", 3], ["#fff", 1]].forEach((style) => ring(hover, Math.max(2, (get("brush_size") * zoom) / 2), ...style));
    }
  }

  for (const [name, key] of [["picture", "marks"], ["prediction", "png"]]) {
    watch(name, async () => {
      const layer = get(name);
      const bitmap = layer[key] && (await createImageBitmap(new Blob([layer[key]])));
      if (layer !== get(name)) return bitmap?.close();
      layers[name]?.bitmap?.close();
      layers[name] = { ...layer, bitmap };
      if (begun && begun.row !== place()?.row) begun = null;
      if (begun?.do == "merge" && !same(begun.stamps, place().stamps)) begun = null;
      draw();
    });
  }
  const settings = ["camera", "screen", "status", "brush_size", "show_marks", "show_prediction", "prediction_opacity"];
  settings.forEach((name) => watch(name, draw));
  watch("tool", () => ((begun = null), draw()));

  const isNear = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]) * camera()[2] < CLICK_PIXELS;

  function closeRegion() {
    const region = begun;
    if (region?.do != "region") return false;
    begun = null;
    box.send(region);
    return true;
  }

  function finish(done) {
    const { points } = done.lines[0];
    const isClick = points.every((point) => isNear(point, points[0]));
    if (done.do == "region" && begun) {
      const corners = begun.lines[0].points;
      if (isClick && (isNear(points[0], corners[0]) || isNear(points[0], corners.at(-1)))) return closeRegion();
      corners.push(...(isClick ? [points[0]] : points));
    } else if (done.do == "merge" && begun) {
      done.lines.unshift(...begun.lines);
      begun = null;
      box.send(done);
    } else if (isClick && ["region", "merge"].includes(done.do)) {
      points.length = 1;
      begun = done;
    } else box.send(done);
  }

  // These come before the viewer's own handlers, which pan and zoom.
  const listen = (type, handle) =>
    stageElement.addEventListener(type, (event) => event.target == canvas && (handle(event), draw()), true);
  listen("pointerdown", (event) => {
    if (event.button || !isDrawing()) return;
    event.stopPropagation();
    canvas.setPointerCapture(event.pointerId);
    set("show_marks", true);
    const line = { plane: place().plane, size: get("brush_size"), points: [pointAt(event)] };
    stroke = { do: get("tool"), class: get("current_class"), row: place().row, stamps: place().stamps, lines: [line] };
  });
  listen("pointermove", (event) => {
    if (!place()) return;
    hover = pointAt(event);
    const moves = event.getCoalescedEvents?.() ?? [];
    stroke?.lines[0].points.push(...(moves.length ? moves.map(pointAt) : [hover]));
  });
  for (const type of ["pointerup", "pointercancel"]) {
    listen(type, () => {
      const done = stroke;
      stroke = null;
      if (done) finish(done);
    });
  }
  listen("pointerleave", () => (hover = null));
  listen("dblclick", (event) => isDrawing() && event.stopPropagation());
  listen("blur", () => (isPanning = false));

  const warnOfLoss = (event) => box.waiting.size && event.preventDefault();
  window.addEventListener("beforeunload", warnOfLoss);
  cleanups.push(() => window.removeEventListener("beforeunload", warnOfLoss));

  return {
    draw,
    closeRegion,
    focus: () => canvas.focus({ preventScroll: true }),
    pan: (isOn) => ((isPanning = isOn), draw()),
    cancel() {
      const hadBegun = Boolean(begun || stroke);
      begun = stroke = null;
      draw();
      return hadBegun;
    },
  };
}
