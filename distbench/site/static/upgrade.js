// The upgrade picker.
"use strict";

(() => {
  const { chosen, command, compare, distinct, element, go, load, onView, query, setOptions } = distbench;
  const { split, verdict, withQuery } = distbench;
  const form = document.getElementById("picker");
  const sources = new Map(JSON.parse(form.dataset.machines));
  const count = (cases) => `${cases.length} case${cases.length === 1 ? "" : "s"}`;

  // A case is listed under the first that fits.
  const SECTIONS = [
    ["breaks", "What breaks", ({ change }) => change === "regressed"],
    ["changed", "Changed on one device", ({ change }) => change === "changed"],
    ["slower", "Slower", ({ blocks }) => blocks],
    ["doubts", "Without evidence", ({ doubt }) => doubt],
    ["fixed", "What is fixed", ({ change }) => change === "fixed"],
    ["stays", "What stays wrong", ({ next }) => next.faults.length > 0],
    ["unchanged", "Unchanged", () => true],
  ];

  // What the link ticks stays ticked, also if this machine lacks it: that is missing evidence.
  function checkboxes(name, known) {
    const ticked = query().getAll(name).filter(Boolean);
    const values = distinct([...known, ...ticked]);
    const holder = document.querySelector(`#${name} div`);
    if (holder.dataset.values !== JSON.stringify(values)) {
      holder.dataset.values = JSON.stringify(values);
      holder.replaceChildren(...values.map((value) => element("label", {}, element("input", { type: "checkbox", name, value }), value)));
    }
    for (const box of holder.querySelectorAll("input")) box.checked = ticked.includes(box.value);
    return ticked;
  }

  function chooseCases(data) {
    const names = data.cases.map((each) => split(each.case));
    const workloads = checkboxes("workload", names.map(([workload]) => workload));
    const strategies = checkboxes("strategy", names.map(([, strategy]) => strategy));
    const within = (ticked, value) => !ticked.length || ticked.includes(value);
    const cases = data.cases.filter((_, at) => within(workloads, names[at][0]) && within(strategies, names[at][1]));
    const used = cases.map((each) => split(each.case));
    const unmatched = [workloads, strategies].flatMap((ticked, part) => ticked.filter((value) => !used.some((name) => name[part] === value)));
    return { cases, unmatched, narrowed: cases.length < data.cases.length };
  }

  // A stack that the link names is kept even if it is unknown here, and then gives no evidence.
  function chooseStacks(data) {
    const tracks = distinct(data.stacks.map(({ track }) => track));
    const track = chosen("track", tracks, "");
    setOptions(form.elements.track, ["", ...tracks], track, (each) => each || "All");
    const measured = (at) => data.cases.some(({ stateAt }) => stateAt[at] !== null);
    const all = data.stacks.map((stack, at) => ({ ...stack, at, measured: measured(at) }));
    const offered = all.filter((stack) => !track || stack.track === track);
    const named = (name) => name && (all.find((stack) => stack.name === name.replaceAll("==", "-")) ?? { name, at: -1 });
    const usable = offered.filter((stack) => stack.measured);
    const asked = named(query().get("from"));
    const to = named(query().get("to")) || usable.findLast((stack) => stack.track === (asked?.track ?? usable[0].track)) || usable.at(-1);
    // The bare page shows the latest step. Otherwise only the reader knows which version is in use.
    const before = (stack) => stack.measured && stack.track === to.track && stack.at < to.at;
    const from = asked || (query().has("to") ? undefined : all.findLast(before));
    const text = (name) => (!name ? "Pick one" : named(name).measured ? name : `${name} (not measured)`);
    for (const [end, name] of Object.entries({ from: from?.name ?? "", to: to.name })) {
      setOptions(form.elements[end], distinct([...offered.map((stack) => stack.name).reverse(), name]), name, text);
    }
    return { from, to, all };
  }

  function summary(decision, cases, unmatched) {
    const blocking = cases.filter(({ blocks }) => blocks);
    const doubtful = cases.filter(({ doubt }) => doubt);
    if (decision === "no-go") return `Blocked by ${blocking.length} of ${count(cases)}.`;
    if (decision === "go") return `On fidelity, nothing got worse in ${count(cases)}.`;
    const why = unmatched.length ? `no case has ${unmatched.join(" or ")}` : doubtful.length ? `see ${count(doubtful)} below` : cases.length ? "no case trains on either stack" : "nothing was measured";
    return `There is too little evidence for a go: ${why}.`;
  }

  function slowdown(cases) {
    const slower = cases.filter(({ speeds }) => speeds.some(({ blocks }) => blocks));
    return slower.length ? ` On the way, a slowdown beyond the budget is confirmed in ${count(slower)}.` : "";
  }

  function safest(cases, unmatched, { from, to, all }) {
    const later = all.filter(({ track, at }) => track === to.track && (track !== from.track || at >= from.at));
    const safe = !unmatched.length && later.findLast(({ at }) => compare(cases, from.at, at).decision === "go");
    if (!safe) return [`No version is known to be safe from ${from.name}.`];
    const compared = compare(cases, from.at, safe.at).cases;
    const wrong = compared.filter(({ next }) => next.faults.length);
    const link = element("a", { id: "safe", href: withQuery("", { from: from.name, to: safe.name }, location.search) }, safe.name);
    return ["The newest safe version is ", link, safe.at === from.at && ", the one in use",
      wrong.length ? `, with ${count(wrong)} still wrong.` : ".", safe !== to && slowdown(compared)];
  }

  function caseItem(each, machine, { from, to }, stacks) {
    const { old, next, change, speeds } = each;
    const shown = change === "fixed" || !next ? from : to;
    const link = withQuery(each.page, { machine, track: shown.track, stack: shown.name });
    const texts = [
      each.doubt && `It ${each.doubt}.`,
      ...(next?.causes ?? []),
      each.moved && `On one device, this moved between the stacks: ${each.moved}.`,
    ];
    texts.push(...speeds.map((step) => `Step time ${step.ratio.toFixed(2)}x from ${stacks[step.from].name} to ${stacks[step.to].name}, confirmed in pairs.`));
    const verdicts = [old, next].map((side) => verdict(side?.verdict ?? "not measured"));
    return element("li", { "data-case": each.case, "data-change": change ?? "" },
      element("div", {}, element("a", { href: link }, each.case), element("br", {}), verdicts[0], " to ", verdicts[1]),
      element("div", {}, texts.filter(Boolean).map((text) => element("p", {}, text)),
        each.gone.filter(({ kind }) => !next.hides.includes(kind)).map(({ cause }) => element("p", { class: "muted" }, `No longer found: ${cause}`))));
  }

  function sections(cases, item) {
    const homes = cases.map((each) => SECTIONS.find(([, , fits]) => fits(each)));
    return SECTIONS.filter((section) => homes.includes(section)).map((section) => {
      const [id, title] = section;
      const own = cases.filter((_, at) => homes[at] === section);
      return element("section", { class: "card", id }, element("h2", {}, `${title} (${own.length})`), element("ul", { class: "cases" }, own.map(item)));
    });
  }

  // `check` runs either the built-in workloads or the files that it is given.
  function speedSection(cases, narrowed, { from, to }) {
    const fileOf = ({ states }) => states.at(-1).ownFile;
    const commands = [cases.filter((each) => fileOf(each) === null), cases.filter((each) => fileOf(each) !== null)]
      .filter((group) => group.length)
      .map((group) => command("check", from.name, to.name,
        distinct(group.map(fileOf)).filter(Boolean).map((file) => `--workload=${file}`),
        narrowed ? group.flatMap((each) => distbench.caseOption(each.case)) : []));
    return element("section", { class: "card", id: "speed" }, element("h2", {}, "Speed on your machine"),
      element("p", {}, "Speed counts in this decision only where these very two stacks were timed in pairs. This times them:"), commands);
  }

  form.onchange = ({ target }) => {
    const values = new FormData(form);
    const reset = target.name === "track" || target.name === "machine";
    const ends = { from: reset ? null : values.get("from"), to: reset ? null : values.get("to") };
    go({ ...ends, ...(target.name === "machine" && { track: null }), [target.name]: values.getAll(target.name) });
  };

  onView(async () => {
    const machine = chosen("machine", [...sources.keys()], [...sources.keys()][0]);
    setOptions(form.elements.machine, [...sources.keys()], machine);
    const data = await load(sources.get(machine));
    if (form.elements.machine.value !== machine) return;
    const ends = chooseStacks(data);
    const { cases, unmatched, narrowed } = chooseCases(data);
    if (!ends.from) {
      const ask = element("p", { class: "card" }, `Pick the version that you use under “From”, to see whether you can move to ${ends.to.name}.`);
      document.getElementById("decision").replaceChildren(ask);
      return document.getElementById("report").replaceChildren();
    }
    const found = compare(cases, ends.from.at, ends.to.at);
    const decision = found.decision === "go" && unmatched.length ? "undecided" : found.decision;
    // The URL names the pair, so that a shared link still means it once newer stacks are published.
    history.replaceState(null, "", withQuery(location.pathname, { from: ends.from.name, to: ends.to.name }, location.search) + location.hash);
    const wrong = decision === "go" ? found.cases.filter(({ next }) => next.faults.length) : [];
    const style = `card decision ${decision}${wrong.length ? " still-wrong" : ""}`;
    document.getElementById("decision").replaceChildren(element("section", { class: style, "data-decision": decision },
      element("h2", {}, element("strong", {}, decision.toUpperCase()), ` ${ends.from.name} to ${ends.to.name}`,
        wrong.length > 0 && `, but still wrong in ${count(wrong)}`),
      element("p", {}, summary(decision, found.cases, unmatched), decision === "go" && slowdown(found.cases)),
      element("p", {}, safest(cases, unmatched, ends))));
    document.getElementById("report").replaceChildren(
      ...sections(found.cases, (each) => caseItem(each, machine, ends, data.stacks)),
      ...(cases.length && ends.from.name !== ends.to.name ? [speedSection(cases, narrowed, ends)] : []));
  });
})();
