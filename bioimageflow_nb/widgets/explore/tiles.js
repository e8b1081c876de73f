// What the galleries share. It is joined to viewer.js.

function tileOf({ row, picture, tip, caption, colour }, onclick) {
  const face = picture ? make("img", "", { src: picture, alt: "", draggable: false }) : make("small", "", {}, tip);
  const tile = make("button", "bifv-tile", { type: "button", title: tip, onclick }, face);
  tile.dataset.row = row;
  if (caption) tile.append(make("span", "", { style: `border-color: ${colour}` }, caption));
  return tile;
}

function brightness(view) {
  const slider = make("input", "", { type: "range", title: "Brightness", min: 0, max: 3, step: "any", value: 0 });
  slider.oninput = () => view.style.setProperty("--gain", 2 ** slider.value);
  return make("label", "bifv-gain", {}, "Brightness", slider);
}
