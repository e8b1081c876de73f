// Lives beside an ipycytoscape canvas. It keeps the graph fitted to its box, and leaves plain scrolling to the page.
// It is joined to viewer.js.
function render({ model, el }) {
  stateOf(model);
  let box, cy, frame;
  const fit = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => {
      if (!cy) return;
      cy.resize().fit(undefined, 12);
      if (cy.zoom() > 1) cy.zoom(1).center();
    });
  };
  const findCanvas = () => {
    const found = box.querySelector(".custom-widget")?._cyreg?.cy;
    if (found && found !== cy) (cy = found).on("add remove layoutstop", fit);
    fit();
  };
  const children = new MutationObserver(findCanvas);
  const size = new ResizeObserver(() => {
    if (!box && (box = el.closest(".flow-graph"))) {
      size.observe(box);
      children.observe(box, { childList: true, subtree: true });
      box.addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), { capture: true });
      box.addEventListener("dblclick", fit);
      // The canvas remembers where on the page it is, and cells above it may have grown since.
      box.addEventListener("pointerenter", () => cy?.resize());
    }
    if (box) findCanvas();
  });
  size.observe(el);
  return () => [size, children].forEach((observer) => observer.disconnect());
}

export default { render };
