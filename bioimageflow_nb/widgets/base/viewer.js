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

function stateOf(model) {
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
