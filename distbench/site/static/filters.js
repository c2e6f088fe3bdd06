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

  // Each case comes once for each backend, with only that backend's results.
  function chooseCases(data, backend, { feature, workload, strategy, machine }) {
    const fits = ([ownWorkload, ownStrategy]) => (!workload || ownWorkload === workload) && (!strategy || ownStrategy === strategy);
    const narrow = (each) => ({ ...each, byStack: new Map([...each.byStack].filter(([at]) => data.stacks[at].backend === backend)) });
    const cases = summary.onBackend(data, summary.onMachine(data, data.cases, machine), backend).filter((each) => fits(split(each.case))).map(narrow);
    if (!feature.trim()) return cases;
    const features = data.features.filter((name) => summary.hasText(name, feature));
    const testing = new Set(features.flatMap((name) => summary.casesTesting(name, [name], cases)));
    return cases.filter((each) => testing.has(each) || (!features.length && summary.hasText(each.case, feature)))
      .map((each) => summary.forFeatures(data, each, features));
  }

  // What the filters in the URL select. `faultsOn` gives the ids of the faults that show on the stacks it accepts.
  async function selection() {
    const data = await summary.load().catch((error) => {
      for (const control of form.elements) Object.assign(control, { value: "", disabled: true });
      throw error;
    });
    const wanted = wantedNow();
    // A stack's page is about one backend. Without a track, the others show each backend's main track.
    const own = data.stackNamed.get(document.querySelector("[data-page-stack]")?.dataset.pageStack)?.track ?? wanted.track;
    const tracks = own ? [own] : [...data.mainTracks.values()];
    const cases = tracks.flatMap((track) => chooseCases(data, summary.backendOfTrack(data, track), wanted));
    const names = new Set(cases.map((each) => each.case));
    const onTrack = (at) => !wanted.track || data.stacks[at].track === wanted.track;
    const resultsOn = (accepts) => cases.flatMap(({ byStack }) => [...byStack].filter(([at]) => accepts(at)).flatMap(([, results]) => results));
    function faultsOn(accepts) {
      const isListed = (fault) => fault.spans.some(([at]) => accepts(at)) && (!wanted.machine || fault.machines.includes(wanted.machine));
      const changes = data.faults.filter((fault) => fault.verdict === "changed" && isListed(fault) && cases.some((each) => each.backend === fault.backend && fault.cases.includes(each.case) && summary.concerns(each, fault)));
      const byTitle = wanted.feature.trim() && !wanted.workload && !wanted.strategy
        ? data.faults.filter((fault) => isListed(fault) && summary.hasText(fault.title, wanted.feature)) : [];
      return new Set([...resultsOn(accepts).flatMap(({ state }) => state.ids), ...[...changes, ...byTitle].map(({ id }) => id)]);
    }
    const casesOn = (track) => cases.filter(({ backend }) => backend === summary.backendOfTrack(data, track));
    return { data, wanted, cases, casesOn, names, tracks, onTrack, resultsOn, faultsOn, narrowed: Boolean(wanted.feature.trim() || wanted.workload || wanted.strategy) };
  }

  // "No fault" would be a false comfort where the filters leave nothing that ran.
  function withoutEvidence({ cases, resultsOn }, isShown) {
    const results = resultsOn(isShown);
    if (results.some(summary.ran)) return null;
    const skipped = results.length ? ` ${count(new Set(cases.map((each) => each.case)).size, "case")} would match, but could not run here: ${results[0].state.causes[0].split(";")[0]}.` : "";
    return `Nothing was measured for these filters.${skipped}`;
  }

  function hideWhatIsLeftOut(selected) {
    const { data, wanted, names, tracks, onTrack, faultsOn, narrowed } = selected;
    const cached = new Map();
    function faultsFor(item) {
      const { stack, onlyTrack } = item.closest("[data-stack], [data-only-track]")?.dataset ?? {};
      // Within a stack's block, a further group lists the faults of its track that were not measured on it.
      const key = item.closest("[data-group]:not([data-stack])") && stack ? onlyTrack : stack ?? onlyTrack;
      const accepts = (at) => (key ? [data.stacks[at].name, data.stacks[at].track].includes(key) : onTrack(at));
      if (!cached.has(key)) cached.set(key, faultsOn(accepts));
      return cached.get(key);
    }
    for (const each of all("[data-only-track]")) each.hidden = !tracks.includes(each.dataset.onlyTrack);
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
      const left = all("li:not([hidden]), tbody tr:not([hidden])", group).length;
      group.hidden = !left || !tracks.includes(group.dataset.onlyTrack ?? tracks[0]);
      for (const each of all("[data-count]", group)) each.textContent = left;
    }
    for (const list of all("[data-list]")) {
      const empty = list.querySelector("[data-empty]");
      empty.dataset.empty ||= empty.textContent;
      const isShown = list.querySelector("[data-only-track]") ? (at) => tracks.includes(data.stacks[at].track) : onTrack;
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
