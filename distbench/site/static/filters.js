// The filter bar. It hides elements by their data-machine, data-track and data-cases.
"use strict";

distbench.passes = (() => {
  const { chosen, go, onView, split, withQuery } = distbench;
  const form = document.getElementById("filters");
  let wanted = {};

  function passes({ machine, track, cases }) {
    const fits = (name, value) => !wanted[name] || value === undefined || value === wanted[name];
    const fitsCase = ([workload, strategy]) => fits("workload", workload) && fits("strategy", strategy);
    return fits("machine", machine) && fits("track", track) && (!cases || cases.map(split).some(fitsCase));
  }

  for (const link of document.querySelectorAll("[data-query] a")) link.search = link.closest("[data-query]").dataset.query;
  form.addEventListener("change", ({ target }) => go({ [target.name]: target.value }));

  onView(() => {
    wanted = {};
    for (const select of form.elements) {
      wanted[select.name] = select.value = chosen(select.name, [...select.options].map(({ value }) => value), "");
    }
    for (const each of document.querySelectorAll("[data-machine], [data-cases]")) {
      const { machine, track, cases } = each.dataset;
      each.hidden = !passes({ machine, track, cases: cases && JSON.parse(cases) });
    }
    // "No fault" would be a false comfort where the filters leave no case at all.
    const measured = document.querySelector("[data-measured]:not([hidden])");
    for (const list of document.querySelectorAll("[data-list]")) {
      const empty = list.querySelector("[data-empty]");
      empty.dataset.empty ||= empty.textContent;
      empty.textContent = measured ? empty.dataset.empty : "Nothing was measured for these filters.";
      empty.hidden = Boolean(list.querySelector("[data-item]:not([hidden])"));
    }
    for (const link of document.querySelectorAll(".top nav a")) link.search = withQuery("", wanted);
  });

  return passes;
})();
