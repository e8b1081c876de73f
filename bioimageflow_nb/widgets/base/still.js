// Writes a view's still into the notebook's outputs, where it is saved. It is joined to viewer.js.

function initialize({ model }) {
  const { get, watch } = stateOf(model);
  const [id, context] = [wholeModel(model)?.model_id, model.widget_manager.context];

  function write() {
    for (const { outputs } of context.model?.cells ?? []) {
      for (let at = 0; at < (outputs?.length ?? 0); at++) {
        const output = outputs.get(at);
        if (output.metadata.bioimageflow_nb?.still === id && output.data["text/html"] !== get("html")) {
          outputs.set(at, { ...output.toJSON(), data: { "text/html": get("html") } });
        }
      }
    }
  }

  if (id) context?.ready.then(() => watch("html", write));
}

export default { initialize };
