// The answer to "can I upgrade?". These are the rules of judge/answer.py; tests hold them equal.
"use strict";

distbench.answer = (() => {
  const { compare, summary } = distbench;

  // `patterns` maps each workload or strategy that the reader ticked to its cases.
  function scope(data, all, features, patterns) {
    const narrowed = new Map(all.map((each) => [each, summary.forFeatures(data, each, features)]));
    const cases = [...narrowed.values()];
    const essential = cases.filter(summary.isEssential);
    if (!features.length) return { cases, counted: new Set(patterns.size || !essential.length ? cases : essential), named: patterns };
    const tested = features.map((feature) => [feature, summary.casesTesting(feature, features, cases)]);
    const counted = new Set([...essential, ...tested.flatMap(([, some]) => some)]);
    const chosen = [...patterns].map(([name, some]) => [name, some.map((each) => narrowed.get(each)).filter((each) => counted.has(each))]);
    return { cases: cases.filter((each) => counted.has(each)), counted, named: new Map([...chosen, ...tested]) };
  }

  const hasTested = ({ of, worst }, name) => !of.parts.includes(name) || Boolean(worst?.next.parts.includes(name));

  function doubts(counted, named, trustStandIns) {
    const isKnown = (each) => each.measured || (trustStandIns && (each.likely || each.blocks));
    function hasEvidence(group, mustTrain) {
      const spread = group.filter(({ of, dispensable }) => summary.isSpread(of) && !dispensable);
      return (spread.length ? spread : group).filter(isKnown)
        .some(({ worst }) => worst.givesEvidence && (worst.old.trained || worst.next.trained || !mustTrain));
    }
    const unproven = [...named].filter(([name, cases]) => !hasEvidence(counted.filter((each) => cases.includes(each.of) && hasTested(each, name)), false));
    const [namedCases, needed] = [[...named], unproven].map((some) => new Set(some.flatMap(([, cases]) => cases)));
    const isRequired = ({ of, dispensable }) => (namedCases.has(of) || !(of.features.ordinary && of.features.declared)) && (needed.has(of) || !dispensable);
    const found = [
      ...counted.filter(({ measured, worst }) => measured && worst.doubt).map(({ of, worst }) => `${of.case} ${worst.doubt}`),
      ...counted.filter((each) => isRequired(each) && !isKnown(each)).map(({ of }) => `${of.case} was not measured on both stacks`),
    ];
    if (found.length) return found;
    if (unproven.length) return unproven.map(([name]) => `no case for ${name} could be run and judged`);
    return hasEvidence(counted, true) ? [] : ["no case under a strategy was measured on both stacks and trains on either"];
  }

  function fewestFeatures(sets) {
    const distinct = [...new Map(sets.map((each) => [JSON.stringify(each), each])).values()];
    return distinct.filter((each) => !distinct.some((other) => new Set(other).size < new Set(each).size && other.every((name) => each.includes(name))));
  }

  function notTested(cases, named) {
    const namesOf = (some) => some.flatMap(({ of: { features, chosenParts } }) => [...(chosenParts ?? features.of_workload), ...features.of_strategy]);
    const compared = cases.filter(({ worst }) => worst);
    const tested = new Set(compared.filter(({ worst }) => worst.givesEvidence).flatMap((each) => namesOf([each]).filter((name) => hasTested(each, name) || !named.has(name))));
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
      unless: fewestFeatures(others.filter(({ mayBlock }) => mayBlock).flatMap(({ waysToGetWorse }) => waysToGetWorse)),
      notTested: notTested(cases, named),
      isRecommended: (decision === "go" || likely) && !leavesOrdinaryTrainingWrong,
      isSafe: decision === "go" && isPlain && !leavesOrdinaryTrainingWrong,
      onlySpeedBlocks: blocking.length > 0 && !doubts(counted, named, true).length && blocking.every(({ worst }) => !["regressed", "changed"].includes(worst.change)),
      slowdown: Math.max(1, ...counted.map(({ worst }) => worst?.speed?.ratio ?? 1)),
    };
  }

  return Object.assign(answer, { scope });
})();
