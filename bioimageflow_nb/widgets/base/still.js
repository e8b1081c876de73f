// Writes a view's still into the notebook's outputs, where it is saved. It is joined to viewer.js.

const LIVE = "application/vnd.jupyter.widget-view+json";
const WATCH_SECONDS = 30;

function initialize({ model }) {
  const { get, watch } = stateOf(model);
  const [id, manager] = [wholeModel(model)?.model_id, model.widget_manager];

  // Each list of outputs that holds this still, with its place there.
  function* places() {
    for (const { outputs } of manager.context.model?.cells ?? []) {
      for (let at = 0; at < (outputs?.length ?? 0); at++) {
        if (outputs.get(at).metadata.bioimageflow_nb?.still === id) yield [outputs, at];
      }
    }
  }

  function write() {
    for (const [outputs, at] of places()) {
      const output = outputs.get(at);
      if (output.data["text/html"] !== get("html")) outputs.set(at, { ...output.toJSON(), data: { "text/html": get("html") } });
    }
  }

  // After a slow reload Jupyter may give up on a model just as it arrives. The view is then asked for again.
  async function reviveView() {
    const failures = document.querySelectorAll(".jp-OutputArea-output.jupyter-widgets");
    if (![...failures].some((each) => each.textContent.includes("model not found"))) return;
    for (const [outputs, at] of places()) {
      const live = at && outputs.get(at - 1);
      const liveId = live?.data?.[LIVE]?.model_id;
      const viewed = manager.has_model(liveId) && (await manager.get_model(liveId));
      if (viewed?.comm_live && !Object.keys(viewed.views).length) outputs.set(at - 1, live.toJSON());
    }
  }

  if (!id) return;
  manager.context?.ready.then(async () => {
    watch("html", write);
    for (let second = 0; second < WATCH_SECONDS; second++) {
      await new Promise((resolve) => setTimeout(resolve, 1000));
      await reviveView();
    }
  });
}

export default { initialize };
