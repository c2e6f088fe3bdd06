// The overview's map of every case along a track. It always fits the page's width.
"use strict";

(() => {
  const { count, element, onView, selection, summary, verdictClass, withQuery } = distbench;
  const target = document.getElementById("cells");
  // The room that a turned label needs, and the most labels that any screen has room for.
  const LABEL_PIXELS = 15;
  const MOST_LABELS = 80;
  // A track with more stacks than this is drawn only around its changes.
  const LONG_TRACK = 80;

  // Consecutive stacks on which a case looks the same share one cell.
  function stretches(data, each, stacks) {
    const changes = data.faults.filter((fault) => fault.verdict === "changed" && fault.cases.includes(each.case));
    const changedAt = new Set(changes.flatMap(({ spans }) => spans.map(([at]) => at)));
    const found = [];
    for (const stack of stacks) {
      const results = each.byStack.get(stack.at) ?? [];
      const verdict = results[0]?.state.verdict ?? "not measured";
      const disagree = new Set(results.filter(summary.ran).map(({ state }) => state.verdict)).size > 1;
      const moved = results.length > 0 && changedAt.has(stack.at);
      const last = found.at(-1);
      if (last?.verdict === verdict && last.disagree === disagree && !moved) last.stacks.push(stack);
      else found.push({ verdict, disagree, moved, stacks: [stack] });
    }
    return found;
  }

  function cell({ verdict, disagree, moved, stacks }, address) {
    const style = ["cell", verdictClass(verdict), disagree && "disagree", moved && "moved"].filter(Boolean);
    const text = [verdict, disagree && "the machines disagree", moved && `changed on one device in ${stacks[0].name}`].filter(Boolean).join(", ");
    const covered = stacks.length > 1 ? `${stacks[0].name} to ${stacks.at(-1).label}` : stacks[0].name;
    const link = element("a", { class: style.join(" "), href: address(stacks.at(-1)), title: `${covered}: ${text}`, style: `flex-grow: ${stacks.length}` },
      element("span", { class: "mark" }), element("span", { class: "word" }, verdict));
    // A cell spans several stacks, and leads to the one under the pointer. From the keyboard it leads to the newest.
    link.onpointermove = link.onpointerdown = ({ clientX }) => {
      const { left, width } = link.getBoundingClientRect();
      link.href = address(stacks[Math.max(0, Math.min(stacks.length - 1, Math.floor(((clientX - left) / width) * stacks.length)))]);
    };
    return link;
  }

  function row({ data, wanted }, each, stacks) {
    const address = (stack) => withQuery(each.page, { machine: wanted.machine, track: stack.track, stack: stack.name });
    return element("div", { class: "row", "data-case": each.case },
      element("a", { class: "name", href: address(stacks.findLast(({ at }) => each.byStack.has(at))) }, each.case),
      element("div", { class: "lane" }, stretches(data, each, stacks).map((stretch) => cell(stretch, address))));
  }

  function heading(stacks) {
    const every = Math.ceil(stacks.length / MOST_LABELS);
    const column = (stack, index) => element("span", { "data-column": stack.name }, (stacks.length - 1 - index) % every === 0
      && element("a", { href: withQuery("features.html", { stack: stack.name }) }, stack.label));
    return element("div", { class: "row axis" }, element("span", { class: "name" }, stacks[0].track), element("div", { class: "lane" }, stacks.map(column)));
  }

  // Labels are left out from the newest backwards until the rest have room.
  new ResizeObserver(() => thinLabels()).observe(target);
  function thinLabels() {
    for (const lane of target.querySelectorAll(".axis .lane")) {
      const labels = [...lane.querySelectorAll("a")].reverse();
      const every = Math.ceil((LABEL_PIXELS * labels.length) / (target.querySelector(".lane").clientWidth || target.clientWidth));
      labels.forEach((each, index) => (each.hidden = index % every > 0));
    }
  }

  // The stacks on both sides of each change of verdict, and the two ends.
  function aroundChanges(cases, stacks) {
    const kept = new Set([stacks[0], stacks.at(-1)]);
    for (const { byStack } of cases) {
      const measured = stacks.filter(({ at }) => byStack.has(at));
      const verdictOn = ({ at }) => byStack.get(at)[0].state.verdict;
      measured.slice(1).forEach((stack, index) => {
        if (verdictOn(stack) !== verdictOn(measured[index])) kept.add(measured[index]).add(stack);
      });
    }
    return stacks.filter((each) => kept.has(each));
  }

  function mapsOf(selected, track) {
    const ofTrack = selected.data.stacks.filter((each) => each.track === track);
    const all = ofTrack.slice(ofTrack.findIndex(({ measured }) => measured), ofTrack.findLastIndex(({ measured }) => measured) + 1);
    const stacks = all.length > LONG_TRACK ? aroundChanges(selected.casesOn(track), all) : all;
    const cases = selected.casesOn(track).filter(({ byStack }) => stacks.some(({ at }) => byStack.has(at)));
    const isQuiet = (each) => stretches(selected.data, each, stacks).every(({ verdict, moved }) => !moved && ["ok", "not measured"].includes(verdict));
    const quiet = cases.length > 20 ? cases.filter(isQuiet) : [];
    const map = (some) => element("div", { class: "map", "data-map": track }, heading(stacks), some.map((each) => row(selected, each, stacks)));
    return cases.length ? [
      selected.tracks.length > 1 && element("h3", {}, `On ${selected.data.backendNamed.get(stacks[0].backend).title}`),
      stacks !== all && element("p", { class: "muted" }, `This track is long, so only the ${stacks.length} stacks at its ends and around a change of verdict are shown.`),
      map(cases.filter((each) => !quiet.includes(each))),
      quiet.length > 0 && element("details", {}, element("summary", {}, `${count(quiet.length, "more case")}, ok wherever measured`), map(quiet)),
    ].filter(Boolean) : [];
  }

  onView(async () => {
    const selected = await selection();
    const maps = selected.tracks.flatMap((track) => mapsOf(selected, track));
    target.replaceChildren(...(maps.length ? maps : [element("p", {}, "Nothing was measured for these filters.")]));
    thinLabels();
  });
})();
