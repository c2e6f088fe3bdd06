// The upgrade page's choices: the two stacks, and what the reader uses.
"use strict";

(() => {
  const { answer, chosen, distinct, element, go, onView, query, setOptions, split, summary, upgradeReport, warn, withQuery } = distbench;
  const form = document.getElementById("picker");
  const ticked = (name) => distinct(query().getAll(name).filter(Boolean));

  // What the link ticks stays ticked, also if the site lacks it: that is missing evidence.
  function checkboxes(id, name, known) {
    const values = distinct([...known, ...ticked(name)]);
    const holder = document.querySelector(`#${id} div`);
    if (holder.dataset.values !== JSON.stringify(values)) {
      holder.dataset.values = JSON.stringify(values);
      holder.replaceChildren(...values.map((value) => element("label", {}, element("input", { type: "checkbox", name, value }), value)));
    }
    for (const box of holder.querySelectorAll("input")) box.checked = ticked(name).includes(box.value);
  }

  function chooseScope(data, machine, { from, to }) {
    const [workloads, strategies] = [ticked("workload"), ticked("strategy")];
    const offered = summary.onBackend(data, data.cases, from?.backend ?? to.backend).concat(summary.onBackend(data, data.cases, to.backend));
    ["workload", "strategy"].forEach((name, part) => checkboxes(name, name, offered.map((each) => split(each.case)[part]).sort()));
    checkboxes("feature", "feature", summary.featuresOf(offered));
    checkboxes("named", "feature", []);
    const within = (some, value) => !some.length || some.includes(value);
    const cases = summary.onBackend(data, summary.onMachine(data, data.cases, machine), to.backend, from?.backend)
      .filter((each) => within(workloads, split(each.case)[0]) && within(strategies, split(each.case)[1]));
    const patterns = [workloads, strategies].flatMap((some, part) => some.map((value) => [value, cases.filter((each) => split(each.case)[part] === value)]));
    return answer.scope(data, cases, distinct(ticked("feature").map((each) => summary.inWordsOf(data, to.backend, each))), new Map(patterns));
  }

  // A stack that the link names is kept even if it is unknown here, and then gives no evidence.
  function chooseStacks(data) {
    const tracks = distinct(data.stacks.map(({ track }) => track));
    const track = chosen("track", tracks, "");
    setOptions(form.elements.track, ["", ...tracks], track, (each) => each || "All");
    const backendIn = (name) => (data.backends.find((each) => name.split(/[,=-]/).includes(each.name)) ?? data.backends[0]).name;
    const named = (name) => name && (data.stackNamed.get(name.replaceAll("==", "-")) ?? { name, at: -1, backend: backendIn(name) });
    const asked = named(query().get("from"));
    const newestOf = (name) => data.stacks.findLast((stack) => stack.measured && stack.track === name);
    // From the newest Keras 2 the way leads to Keras 3.
    const ownTrack = asked?.track === "tf-keras" && newestOf("tf-keras").at <= asked.at ? tracks[0] : asked?.track;
    const to = named(query().get("to")) || newestOf(ownTrack ?? (track || tracks[0]));
    // The bare page shows the latest step. Otherwise only the reader knows which version is in use.
    const isBefore = (stack) => stack.measured && stack.track === to.track && stack.at < to.at;
    const from = asked || (query().has("to") ? undefined : data.stacks.findLast(isBefore));
    for (const [end, stack] of Object.entries({ from: from ?? { name: "", at: -1 }, to })) {
      const offered = data.stacks.filter((each) => !track || each.track === track || each === stack);
      summary.offerStacks(form.elements[end], stack.at < 0 ? [stack, ...offered] : offered, stack.name);
    }
    return { from, to };
  }

  async function addFeature(input) {
    const { features } = await summary.load();
    const text = input.value.trim();
    const near = features.filter((name) => summary.hasText(name, text));
    const feature = near.find((name) => name.toLowerCase() === text.toLowerCase()) ?? (near.length === 1 && near[0]);
    if (!text) return;
    if (!feature) return warn(near.length ? `“${text}” may mean ${near.join(", ")}.` : `No case tests “${text}”, so nothing is known about it.`);
    input.value = "";
    go({ feature: distinct([...ticked("feature"), feature]) });
  }

  form.onchange = ({ target }) => {
    if (target.id === "add") return addFeature(target);
    const others = ticked(target.name).filter((value) => value !== target.value);
    const value = target.type !== "checkbox" ? target.value : target.checked ? [...others, target.value] : others;
    go({ from: form.elements.from.value, to: form.elements.to.value, [target.name]: value });
  };
  document.getElementById("more").open = ["workload", "strategy", "track", "machine"].some((name) => query().get(name));

  onView(async () => {
    const data = await summary.load();
    const machine = chosen("machine", data.machines, "");
    setOptions(form.elements.machine, ["", ...data.machines], machine, (each) => each || "All");
    const ends = chooseStacks(data);
    const scope = chooseScope(data, machine, ends);
    const ask = element("p", { class: "card" }, `Pick the version that you use under “From”, to see whether you can move to ${ends.to.name}.`);
    // The URL names the pair, so that a shared link still means it once newer stacks are published.
    if (ends.from) history.replaceState(null, "", withQuery(location.pathname, { from: ends.from.name, to: ends.to.name }, location.search) + location.hash);
    const [card, report] = ends.from ? upgradeReport(data, scope, machine, ends) : [ask, []];
    if (machine && ends.from) card.append(element("p", { class: "muted" }, `This is from the results of ${machine} alone.`));
    document.getElementById("decision").replaceChildren(card);
    document.getElementById("report").replaceChildren(...report);
  });
})();
