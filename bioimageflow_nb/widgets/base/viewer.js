// Helpers for the scripts of the viewers. Text reaches the page only as text nodes, never as HTML.

function make(tag, className, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), { className }, properties);
  if (properties.title) element.setAttribute("aria-label", properties.title);
  element.append(...children);
  return element;
}

function button(text, title, onclick) {
  return make("button", "bifv-button", { type: "button", textContent: text, title, onclick });
}

// anywidget hands out only a few methods of a model, of which `set` returns the whole.
function wholeModel(model) {
  return model.set({});
}

// If a script takes over 2 s to load, as on a busy machine, anywidget drops all of its model's messages for good.
function recoverMessages(model) {
  const whole = wholeModel(model);
  whole?._handle_comm_msg?.({ content: { data: {} } })?.catch(() => {
    const plainWidget = Object.getPrototypeOf(Object.getPrototypeOf(whole));
    whole.comm?.on_msg(plainWidget._handle_comm_msg.bind(whole));
    whole.comm?.send({ method: "request_state" });
  });
}

// Jupyter marks its widgets as disconnected when their kernel restarts, but not when it is shut down.
function noticeShutdown(manager) {
  if (!manager?.kernel?.disposed || manager.kernel.isWatchedByViews) return;
  manager.kernel.isWatchedByViews = true;
  manager.kernel.disposed.connect(() => manager.disconnect());
}

// A text box keeps its keys from the notebook, and the browser would then offer to save the web page.
function passOnSave(event) {
  const isSave = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase() == "s";
  const cell = isSave && event.target.closest?.(".bifv-live")?.closest(".jp-Cell");
  if (!cell) return;
  event.preventDefault();
  event.stopPropagation();
  cell.dispatchEvent(new KeyboardEvent("keydown", event));
}

function preparePage() {
  if (document.getElementById("bifv-page")) return;
  // For a view within a box of the user's, which has no still to take its place.
  const textContent = `
    .bifv-live.jupyter-widgets-disconnected > * { display: none !important; }
    .bifv-live.jupyter-widgets-disconnected::before {
      content: "This view has no kernel. Run the cell to use it again."; font: inherit; color: #7d8590;
    }`;
  document.head.append(make("style", "", { id: "bifv-page", textContent }));
  window.addEventListener("keydown", passOnSave, { capture: true });
}

// Every view's script begins with this.
function stateOf(model) {
  preparePage();
  recoverMessages(model);
  noticeShutdown(model.widget_manager);
  return {
    cleanups: [],
    get: (name) => model.get(name),
    set(name, value) {
      model.set(name, value);
      model.save_changes();
    },
    watch(name, listener) {
      model.on(`change:${name}`, listener);
      listener();
    },
  };
}
