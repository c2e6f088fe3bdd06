// The filter bar. It hides what its choices leave out, and makes counts and empty lists follow.
"use strict";

distbench.selection = (() => {
  const { chosen, count, go, onView, query, split, summary, withQuery } = distbench;
  const form = document.getElementById("filters");
  const selects = [...form.querySelectorAll("select")];
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];

  function wantedNow() {
    const wanted = { feature: query().get("feature") ?? "" };
    if (form.elements.feature.value !== wanted.feature) form.elements.feature.value = wanted.feature;
    for (const select of selects) {
      wanted[select.name] = select.value = chosen(select.name, [...select.options].map(({ value }) => value), "");
    }
    return wanted;
  }

  function chooseCases(data, { feature, workload, strategy, machine }) {
    const fits = ([ownWorkload, ownStrategy]) => (!workload || ownWorkload === workload) && (!strategy || ownStrategy === strategy);
    const cases = summary.onMachine(data, data.cases, machine).filter((each) => fits(split(each.case)));
    if (!feature.trim()) return cases;
    const features = data.features.filter((name) => summary.hasText(name, feature));
    const testing = new Set(features.flatMap((name) => summary.casesTesting(name, [name], cases)));
    return cases.filter((each) => testing.has(each) || (!features.length && summary.hasText(each.case, feature)));
  }

  // What the filters in the URL select. `faultsOn` gives the ids of the faults that show on the stacks it accepts.
  async function selection() {
    const data = await summary.load().catch((error) => {
      for (const control of form.elements) Object.assign(control, { value: "", disabled: true });
      throw error;
    });
    const wanted = wantedNow();
    const cases = chooseCases(data, wanted);
    const names = new Set(cases.map((each) => each.case));
    const onTrack = (at) => !wanted.track || data.stacks[at].track === wanted.track;
    const resultsOn = (accepts) => cases.flatMap(({ byStack }) => [...byStack].filter(([at]) => accepts(at)).flatMap(([, results]) => results));
    function faultsOn(accepts) {
      const isListed = (fault) => fault.spans.some(([at]) => accepts(at)) && (!wanted.machine || fault.machines.includes(wanted.machine));
      const changes = data.faults.filter((fault) => fault.verdict === "changed" && isListed(fault) && fault.cases.some((name) => names.has(name)));
      const byTitle = wanted.feature.trim() && !wanted.workload && !wanted.strategy
        ? data.faults.filter((fault) => isListed(fault) && summary.hasText(fault.title, wanted.feature)) : [];
      return new Set([...resultsOn(accepts).flatMap(({ state }) => state.ids), ...[...changes, ...byTitle].map(({ id }) => id)]);
    }
    const track = wanted.track || data.stacks[0].track;
    return { data, wanted, cases, names, track, onTrack, resultsOn, faultsOn, narrowed: Boolean(wanted.feature.trim() || wanted.workload || wanted.strategy) };
  }

  // "No fault" would be a false comfort where the filters leave nothing that ran.
  function withoutEvidence({ cases, resultsOn }, isShown) {
    const results = resultsOn(isShown);
    if (results.some(summary.ran)) return null;
    const skipped = results.length ? ` ${count(cases.length, "case")} would match, but could not run here: ${results[0].state.causes[0].split(";")[0]}.` : "";
    return `Nothing was measured for these filters.${skipped}`;
  }

  function hideWhatIsLeftOut(selected) {
    const { data, wanted, names, track, onTrack, faultsOn, narrowed } = selected;
    const cached = new Map();
    function faultsFor(item) {
      const { stack, onlyTrack } = item.closest("[data-stack], [data-only-track]")?.dataset ?? {};
      // Within a stack's block, a further group lists the faults of its track that were not measured on it.
      const key = item.closest("[data-group]:not([data-stack])") && stack ? onlyTrack : stack ?? onlyTrack;
      const accepts = (at) => (key ? [data.stacks[at].name, data.stacks[at].track].includes(key) : onTrack(at));
      if (!cached.has(key)) cached.set(key, faultsOn(accepts));
      return cached.get(key);
    }
    for (const each of all("[data-only-track]")) each.hidden = each.dataset.onlyTrack !== track;
    for (const each of all("[data-fault]")) {
      each.hidden = !faultsFor(each).has(each.dataset.fault) || ("whenNarrowed" in each.dataset && !narrowed);
    }
    for (const each of all("[data-cases]")) {
      const { cases, machines, track: ownTrack } = each.dataset;
      each.hidden = !JSON.parse(cases).some((name) => names.has(name))
        || Boolean(wanted.machine && !JSON.parse(machines).includes(wanted.machine))
        || Boolean(wanted.track && ownTrack && ownTrack !== wanted.track);
    }
    for (const group of all("[data-group]")) {
      const left = all("li:not([hidden])", group).length;
      group.hidden = !left || (group.dataset.onlyTrack ?? track) !== track;
      for (const each of all("[data-count]", group)) each.textContent = left;
    }
    for (const list of all("[data-list]")) {
      const empty = list.querySelector("[data-empty]");
      empty.dataset.empty ||= empty.textContent;
      const isShown = list.querySelector("[data-only-track]") ? (at) => data.stacks[at].track === track : onTrack;
      empty.textContent = withoutEvidence(selected, isShown) ?? ((narrowed && empty.dataset.narrowed) || empty.dataset.empty);
      empty.hidden = all("[data-item]", list).some((each) => !each.closest("[hidden]"));
    }
  }

  form.addEventListener("change", ({ target }) => target.name !== "feature" && go({ [target.name]: target.value }));
  form.addEventListener("input", ({ target }) => target.name === "feature" && go({ feature: target.value }, { typing: true }));
  form.querySelector("details").open = matchMedia("(min-width: 861px)").matches || selects.some(({ name }) => query().get(name));

  onView(async () => {
    const selected = await selection();
    const { wanted } = selected;
    hideWhatIsLeftOut(selected);
    for (const link of all("[data-query] a")) link.search = withQuery("", { machine: wanted.machine }, link.closest("[data-query]").dataset.query);
    // The upgrade page takes whole names of features, where the others take any part of one.
    const exact = { ...wanted, feature: selected.data.features.includes(wanted.feature) ? wanted.feature : "" };
    for (const link of all(".top nav a, [data-keep-filters]")) {
      link.search = withQuery("", link.pathname.endsWith("upgrade.html") ? exact : wanted, link.search);
    }
  });

  return selection;
})();
