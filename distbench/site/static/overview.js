// The overview's sentences about the newest release and the sound versions, which follow the filters.
"use strict";

(() => {
  const { count, distinct, element, numberRange, onView, range, selection, summary, verdict } = distbench;
  const MOST_RANGES = 3;
  // With more of the open faults named, the first screen would not hold the whole answer.
  const MOST_NAMES = 6;
  const worstOn = (each, at) => each.byStack.get(at)?.[0].state;

  // True if these cases train correctly on a stack, false if one does not, and null if there is too little evidence.
  function areRight(cases, at) {
    if (cases.some((each) => worstOn(each, at)?.faults.length)) return false;
    const spread = cases.filter(summary.isSpread);
    return (spread.length ? spread : cases).some((each) => worstOn(each, at)?.verdict === "ok") || null;
  }

  function sentence({ cases, narrowed }, at, open) {
    const faults = count(open, "open fault");
    if (narrowed) {
      if (open) return `has ${faults} for these filters:`;
      return areRight(cases, at) ? "has no fault in the cases that match these filters." : "has no evidence for these filters.";
    }
    const essential = cases.filter(summary.isEssential);
    const models = essential.some(({ features }) => features.own) ? "your models" : "ordinary models";
    const right = areRight(essential, at);
    if (right) return open ? `trains ${models} correctly, but has ${faults}:` : `trains ${models} correctly, and has no fault in what was measured.`;
    if (right === false) return `trains ${models} wrongly, and has ${faults}:`;
    return open ? `has ${faults}:` : "has too little evidence to say how it trains.";
  }

  function counts({ cases }, at) {
    const names = cases.map((each) => worstOn(each, at)?.verdict ?? "not measured");
    const tally = distinct(names).map((name) => [name, names.filter((each) => each === name).length]).sort((a, b) => b[1] - a[1]);
    return tally.flatMap(([name, number]) => [element("span", { class: "count" }, `${number} `, verdict(name)), " "]);
  }

  function slowdown({ data, cases }, at) {
    const slower = cases.flatMap(({ speeds }) => speeds).filter((each) => each.new === at && data.stacks[each.old].backend === data.stacks[at].backend && each.low > 1 + data.budget);
    const since = Math.max(...slower.map(({ old }) => old));
    const last = slower.filter(({ old }) => old === since);
    if (!last.length) return [];
    const [ratios, times] = [numberRange(last.map(({ ratio }) => ratio.toFixed(1))), numberRange(last.map(summary.milliseconds))];
    return [element("span", { class: "slowdown" }, element("a", { href: "#speed" }, `${ratios}x slower`), ` than ${data.stacks[since].label} (${times} ms a step). `)];
  }

  // A range ends at a release that was not measured, and commits are not consecutive, so those are named one by one.
  function soundRanges({ data, cases, narrowed, track }) {
    const judged = narrowed ? cases : cases.filter(summary.isEssential);
    const runs = [];
    for (const stack of data.stacks.filter((each) => each.track === track && areRight(judged, each.at))) {
      if (runs.at(-1)?.at(-1).at === stack.at - 1 && stack.kerasRelease !== null && !/@|nightly/.test(track)) runs.at(-1).push(stack);
      else runs.push([stack]);
    }
    if (!runs.length) return [];
    const texts = runs.reverse().slice(0, MOST_RANGES).map((run) => range(run.map(({ label }) => label)));
    const [line, backend] = [track.split(",")[0], data.backendNamed.get(track.split(",")[1])];
    const subject = narrowed ? "The matching cases are" : judged.some(({ features }) => features.own) ? "Your models are" : "Ordinary training is";
    return [`${subject} `, verdict("ok"), " on ", element("strong", {}, backend ? `${line} ${texts.join(", ")} on ${backend.title}` : `${track} ${texts.join(", ")}`), runs.length > MOST_RANGES ? " and more." : "."];
  }

  onView(async () => {
    const selected = await selection();
    const sound = selected.tracks.map((track) => {
      const ofTrack = { ...selected, track, cases: selected.casesOn(track) };
      const block = [...document.querySelectorAll("#newest [data-stack]")].find(({ dataset }) => dataset.onlyTrack === track);
      const { at } = selected.data.stackNamed.get(block.dataset.stack);
      const open = block.querySelector(".names").querySelectorAll("li:not([hidden])");
      open.forEach((each, index) => each.classList.toggle("folded", index >= MOST_NAMES));
      Object.assign(block.querySelector(".more"), { hidden: open.length <= MOST_NAMES, textContent: `and ${open.length - MOST_NAMES} more` });
      const [text, colon] = sentence(ofTrack, at, open.length).split(/(:)$/);
      block.querySelector("[data-sentence]").replaceChildren(text, colon ? element("span", { class: "colon" }, colon) : "");
      block.querySelector("[data-counts]").replaceChildren(...counts(ofTrack, at), ...slowdown(ofTrack, at));
      return soundRanges(ofTrack);
    });
    // The sentence's subject is said once, for the first backend that has sound versions.
    const [first = [], ...others] = sound.filter((each) => each.length);
    document.querySelector(".sound").replaceChildren(...first, ...others.flatMap((each) => [" Also on ", ...each.slice(-2)]));
  });
})();
