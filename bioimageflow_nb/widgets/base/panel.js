// Shows HTML that the kernel has escaped, and reports which node the user picks in it. It is joined to viewer.js.
function render({ model, el }) {
  el.classList.add("flow-panel");
  const draw = () => {
    const opened = [...el.querySelectorAll("details")].map((details) => details.open);
    el.innerHTML = model.get("html");
    el.querySelectorAll("details").forEach((details, number) => (details.open = opened[number] ?? details.open));
  };
  const pick = (event) => {
    const row = event.target.closest("[data-node]");
    if (row) model.send({ node: row.dataset.node });
  };
  // During a run a row may be redrawn between press and release, and then no click arrives.
  el.addEventListener("pointerdown", pick);
  el.addEventListener("keydown", (event) => event.key === "Enter" && pick(event));
  stateOf(model).watch("html", draw);
}

export default { render };
