// The rules of distbench/judge/upgrade.py, applied to findings that Python has worked out. Tests hold the two equal.
"use strict";

distbench.compare = (() => {
  function isNewOrWorse(fault, old) {
    const earlier = old.faults.find(({ kind }) => kind === fault.kind);
    if (!earlier) return true;
    const [size, extent] = earlier.limits;
    return fault.size > size || fault.extent > extent || fault.figures.some((name) => !earlier.figures.includes(name));
  }

  function goneBetween(old, next) {
    const conclusive = next.trained && !next.inconclusive;
    return old.faults.filter((fault) => conclusive && !next.faults.some(({ kind }) => kind === fault.kind));
  }

  function changeBetween(old, next, moved, gone) {
    if (next.faults.some((fault) => isNewOrWorse(fault, old))) return "regressed";
    if (moved) return "changed";
    return gone.length ? "fixed" : "same";
  }

  function doubtAbout(old, next) {
    if (next.inconclusive) return "is inconclusive on the new stack";
    if (next.verdict === "skipped" && old.verdict !== "skipped") return "is newly skipped";
    return next.ownFile !== null && !old.trained && !next.trained ? "trains on neither stack" : null;
  }

  function compareCase(data, from, to) {
    const [old, next] = [from, to].map((at) => data.states[data.stateAt[at]]);
    const found = { case: data.case, page: data.page, old, next, change: null, blocks: false, gone: [], speeds: [] };
    if (!old || !next) return { ...found, doubt: `was not measured on ${old ? "the new stack" : next ? "the old stack" : "either stack"}` };
    if (old.version !== next.version) return { ...found, doubt: "was measured with two versions of the workload or of distbench" };
    const moved = data.subjects[data.moved[data.classAt[from]][data.classAt[to]]];
    const gone = goneBetween(old, next);
    const change = changeBetween(old, next, moved, gone);
    // Confirmed changes in speed: between these very stacks, or else on the way from one to the other.
    const direct = data.speeds.find((each) => each.from === from && each.to === to);
    const onTheWay = (each) => (each.to - each.from) * (to - from) > 0 && [each.from, each.to].every((at) => (at - from) * (at - to) <= 0);
    const speeds = direct ? [direct] : data.speeds.filter(onTheWay);
    const blocks = change === "regressed" || change === "changed" || Boolean(direct?.blocks);
    return { ...found, change, blocks, moved, gone, doubt: doubtAbout(old, next), speeds };
  }

  // `from` and `to` are places in the machine's list of stacks.
  return (cases, from, to) => {
    const compared = cases.map((data) => compareCase(data, from, to));
    const measured = compared.some(({ change, old, next }) => change && (old.trained || next.trained));
    const evidence = measured && !compared.some(({ doubt }) => doubt);
    return { cases: compared, decision: compared.some(({ blocks }) => blocks) ? "no-go" : evidence ? "go" : "undecided" };
  };
})();
