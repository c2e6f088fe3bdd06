// Draws an Altair specification with this page's data, as wide as its container.
"use strict";

distbench.draw = (() => {
  const AXIS_WIDTH = 58;
  const ERRORS_ONLY = 1; // Vega warns of every empty dataset, such as the first bad step of a sound case
  const drawn = new Map();

  // Each panel that can be dragged across has a selection of its own, named drag_PANEL.
  function followDragging(view, onDrag) {
    const names = Object.keys(view.getState().signals).filter((name) => /^drag_[a-z]+$/.test(name));
    view.container().onpointerup = () => {
      const [extent] = names.flatMap((name) => Object.values(view.signal(name)));
      if (extent && extent[1] - extent[0] >= 1) onDrag(...extent);
    };
  }

  async function draw(container, template, datasets, params = {}, onPick = null, onDrag = null) {
    const spec = { ...structuredClone(template), datasets: { ...template.datasets, ...structuredClone(datasets) } };
    for (const param of spec.params ?? []) param.value = params[param.name];
    const width = container.clientWidth;
    if (spec.vconcat) for (const panel of spec.vconcat) panel.width = width - AXIS_WIDTH;
    else spec.width = width;

    const entry = { width, again: () => draw(container, template, datasets, params, onPick, onDrag) };
    const before = drawn.get(container);
    drawn.set(container, entry);
    entry.ready = (async () => {
      (await before?.ready)?.finalize();
      container.style.minHeight = `${container.clientHeight}px`; // or the page would jump while it is empty
      const result = await vegaEmbed(container, spec, { renderer: "svg", actions: false, logLevel: ERRORS_ONLY });
      container.style.minHeight = "";
      result.view.addEventListener("click", (_, item) => item?.datum?.stack && onPick?.(item.datum));
      if (onDrag) followDragging(result.view, onDrag);
      return result;
    })();
    await entry.ready;
  }

  let waiting;
  addEventListener("resize", () => {
    clearTimeout(waiting);
    waiting = setTimeout(() => {
      for (const [container, { width, again }] of drawn) {
        if (!container.isConnected || !container.firstChild) drawn.delete(container);
        else if (container.clientWidth && container.clientWidth !== width) again();
      }
    }, 150);
  });

  return draw;
})();
