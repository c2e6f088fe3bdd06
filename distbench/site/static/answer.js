// The answer to "can I upgrade?". These are the rules of judge/answer.py; tests hold them equal.
"use strict";

distbench.answer = (() => {
  const { compare, summary } = distbench;

  // `patterns` maps each workload or strategy that the reader ticked to its cases.
  function scope(cases, features, patterns) {
    const essential = cases.filter(summary.isEssential);
    if (!features.length) return { cases, counted: new Set(patterns.size || !essential.length ? cases : essential), named: patterns };
    const tested = features.map((feature) => [feature, summary.casesTesting(feature, features, cases)]);
    const counted = new Set([...essential, ...tested.flatMap(([, some]) => some)]);
    const chosen = [...patterns].map(([name, some]) => [name, some.filter((each) => counted.has(each))]);
    return { cases: cases.filter((each) => counted.has(each)), counted, named: new Map([...chosen, ...tested]) };
  }

  function doubts(counted, named, trustStandIns) {
    const isKnown = (each) => each.measured || (trustStandIns && (each.likely || each.blocks));
    function hasEvidence(group, mustTrain) {
      const spread = group.filter(({ of }) => summary.isSpread(of));
      return (spread.length ? spread : group).filter(isKnown)
        .some(({ worst }) => worst.givesEvidence && (worst.old.trained || worst.next.trained || !mustTrain));
    }
    const required = new Set([...named.values()].flat());
    const found = [
      ...counted.filter(({ measured, worst }) => measured && worst.doubt).map(({ of, worst }) => `${of.case} ${worst.doubt}`),
      ...counted.filter((each) => (required.has(each.of) || !(each.of.features.ordinary && each.of.features.declared)) && !isKnown(each)).map(({ of }) => `${of.case} was not measured on both stacks`),
    ];
    if (found.length) return found;
    const lacking = [...named].filter(([, cases]) => !hasEvidence(counted.filter(({ of }) => cases.includes(of)), false));
    if (lacking.length) return lacking.map(([name]) => `no case for ${name} could be run and judged`);
    return hasEvidence(counted, true) ? [] : ["no case under a strategy was measured on both stacks and trains on either"];
  }

  function fewestFeatures(sets) {
    const distinct = [...new Map(sets.map((each) => [JSON.stringify(each), each])).values()];
    return distinct.filter((each) => !distinct.some((other) => other.length < each.length && other.every((name) => each.includes(name))));
  }

  function notTested(cases, named) {
    const namesOf = (some) => some.flatMap(({ of: { features } }) => [...features.of_workload, ...features.of_strategy]);
    const compared = cases.filter(({ worst }) => worst);
    const tested = new Set(namesOf(compared.filter(({ worst }) => worst.givesEvidence)));
    const withoutCases = [...named].filter(([, some]) => !some.length).map(([name]) => name);
    return distbench.distinct([...namesOf(compared).filter((name) => !tested.has(name)), ...withoutCases]).sort(summary.alphabetically);
  }

  function answer(data, { cases: inScope, counted: counting, named }, from, to) {
    const cases = inScope.map((each) => compare(data, each, from, to));
    const [counted, others] = [true, false].map((counts) => cases.filter(({ of }) => counting.has(of) === counts));
    const reasons = doubts(counted, named, false);
    const decision = counted.some(({ blocks }) => blocks) ? "no-go" : reasons.length ? "undecided" : "go";
    const isPlain = !cases.some(({ blocks, inDoubt }) => blocks || inDoubt);
    const likely = decision === "undecided" && !doubts(counted, named, true).length;
    const leavesOrdinaryTrainingWrong = cases.some(({ of, worst }) => of.features.ordinary && worst?.next.faults.length);
    const blocking = counted.filter(({ blocks }) => blocks);
    return {
      cases, counted, decision, likely, doubts: reasons, blocking, leavesOrdinaryTrainingWrong,
      word: decision === "go" && !isPlain ? "go-unless" : decision,
      unless: fewestFeatures(others.filter(({ mayBlock }) => mayBlock).flatMap(({ of }) => of.features.ways_to_use)),
      notTested: notTested(cases, named),
      isRecommended: (decision === "go" || likely) && !leavesOrdinaryTrainingWrong,
      isSafe: decision === "go" && isPlain && !leavesOrdinaryTrainingWrong,
      onlySpeedBlocks: blocking.length > 0 && !doubts(counted, named, true).length && blocking.every(({ worst }) => !["regressed", "changed"].includes(worst.change)),
      slowdown: Math.max(1, ...counted.map(({ worst }) => worst?.speed?.ratio ?? 1)),
    };
  }

  return Object.assign(answer, { scope });
})();
