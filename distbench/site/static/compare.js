// One case on two stacks. These are the rules of judge/upgrade.py and judge/stored_comparison.py; tests hold them equal.
"use strict";

distbench.compare = (() => {
  const { about, changedParts, isEssential, ran, separately } = distbench.summary;

  const forerunners = (fault, old) => old.faults.filter(({ kind, parts }) => kind === fault.kind && parts.every((part) => fault.parts.includes(part)));
  const isNewOrWorse = (fault, old) => forerunners(fault, old).every((earlier) => isWorse(fault, earlier));

  // These are the rules of judge/conditions.py.
  function narrowestTriggers(fault, old) {
    const [trigger, earlier] = [fault.parts.join(" and "), forerunners(fault, old)];
    const isFresh = (at) => !earlier.some(({ figures }) => figures.includes(fault.figures[at]));
    const conditions = distbench.distinct(fault.conditions.filter((_, at) => isFresh(at))).sort();
    const hasGrown = earlier.length > 0 && isNewOrWorse({ ...fault, figures: [] }, old);
    return hasGrown || !conditions.length || conditions.includes("") ? [trigger] : conditions.map((each) => `${trigger} and ${each}`);
  }

  function isWorse(fault, earlier) {
    if (earlier.variety !== fault.variety) return !(fault.kind === "not sharded" && fault.size < earlier.size);
    const [size, extent] = earlier.limits;
    return fault.size > size || fault.extent > extent || fault.figures.some((name) => !earlier.figures.includes(name));
  }

  function goneBetween(old, next) {
    return old.faults.filter((fault) => {
      const { trained, inconclusive, faults, hides } = about(next, fault.parts);
      const remaining = [...faults.map(({ kind }) => kind), ...hides];
      return trained && !inconclusive && fault.parts.every((part) => separately(next.parts).includes(part)) && !remaining.includes(fault.kind);
    });
  }

  function doubtAbout({ case: name, isLaw }, old, next, setAside, mayBeLost) {
    if (next.inconclusive && !setAside) return "is inconclusive on the new stack";
    if (isLaw) return null;
    if (next.verdict === "skipped" && old.verdict !== "skipped") return mayBeLost ? null : "is newly skipped";
    if (next.ownFile === null) return null;
    if (!old.trained && !next.trained) return "trains on neither stack";
    const ruined = [old, next].every(({ faults }) => faults.some(({ kind }) => kind === "weights not finite"));
    if (ruined && name.endsWith("/single")) return "ends with weights that are not finite on both stacks";
    const unmatched = [old, next].every(({ faults }) => faults.some(({ variety }) => variety === "unmatched key"));
    return unmatched ? "has a layout key that matches no variable on either stack" : null;
  }

  function compareResults(data, each, before, after, moved, timed) {
    const [old, next] = [before.state, after.state];
    const speed = old.trained && next.trained ? timed : null;
    const gone = goneBetween(old, next);
    const worse = next.faults.filter((fault) => isNewOrWorse(fault, old));
    const regressed = worse.length > 0;
    const change = regressed ? "regressed" : moved ? "changed" : gone.length && !next.faults.length ? "fixed" : "same";
    const slower = Boolean(speed && speed.low > 1 + data.budget);
    const setAside = next.chaotic && !isEssential(each);
    const isMove = data.stacks[before.stack].backend !== data.stacks[after.stack].backend;
    return {
      before, after, old, next, change, moved, gone, speed, slower,
      // "" stands for the workload as a whole.
      worseParts: [
        ...worse.flatMap((fault) => narrowestTriggers(fault, old)),
        ...(moved ? changedParts(each, before.reference, after.reference).map(([part]) => part) : []),
        ...(slower ? [""] : []),
      ],
      blocks: regressed || Boolean(moved) || slower,
      doubt: doubtAbout(each, old, next, setAside, isMove && !isEssential(each)),
      givesEvidence: next.verdict !== "skipped" && !setAside,
    };
  }

  const inverse = (speed) => speed && { ...speed, ratio: 1 / speed.ratio, low: 1 / speed.high, high: 1 / speed.low, old_seconds: speed.old_seconds * speed.ratio };
  const isConfirmed = (data, { low, high }) => low > 1 + data.leastEffect || high < 1 / (1 + data.leastEffect);

  function directSpeed(pairs, from, to) {
    const between = (one, other) => pairs.find((each) => each.old === one && each.new === other);
    return between(from, to) ?? inverse(between(to, from));
  }

  function chainedSpeed(data, pairs, from, to) {
    if (from > to) return inverse(chainedSpeed(data, pairs, to, from));
    const steps = [];
    for (const each of [...pairs].sort((a, b) => a.new - b.new || b.old - a.old)) {
      if ((steps.at(-1)?.new ?? from) <= each.old && each.old < each.new && each.new <= to) steps.push(each);
    }
    const changes = steps.filter((each) => isConfirmed(data, each));
    const product = (some, name) => some.reduce((result, each) => result * each[name], 1);
    const overall = product(steps, "ratio");
    return changes.length ? {
      machine: changes[0].machine, old_seconds: changes[0].old_seconds, ratio: product(changes, "ratio"), via: changes,
      low: Math.min(product(changes, "low"), overall), high: Math.max(product(changes, "high"), overall),
    } : null;
  }

  function speedBetween(data, each, from, to) {
    const found = distbench.distinct(each.speeds.map(({ machine }) => machine)).map((machine) => {
      const pairs = each.speeds.filter((pair) => pair.machine === machine);
      let speed = directSpeed(pairs, from, to);
      for (const [one, other] of [[from, to], [data.stacks[from].kerasRelease, data.stacks[to].kerasRelease]]) {
        if (!speed && one !== null && other !== null && data.stacks[one].track === data.stacks[other].track) {
          speed = directSpeed(pairs, one, other) ?? chainedSpeed(data, pairs, one, other);
        }
      }
      return speed;
    });
    const speed = mostOf(found.filter(Boolean), ({ low }) => low);
    return speed && { ...speed, confirmed: isConfirmed(data, speed) };
  }

  const mostOf = (items, measure) => items.reduce((most, each) => (measure(each) > measure(most) ? each : most), items[0]) ?? null;
  const seriousness = ({ blocks, change, doubt, next }) => 400 * blocks + 200 * (change === "regressed") + 100 * Boolean(doubt) + next.severity;

  const withoutFaults = (result) => ({ ...result, state: { ...result.state, verdict: "ok", faults: [], ids: [], trained: true, inconclusive: false } });

  function between(data, each, fromNothing, from, to) {
    const [olds, news] = [from, to].map((at) => each.byStack.get(at));
    if (olds[0].state.version !== news[0].state.version) return null;
    const oldOn = new Map(olds.filter(ran).map((result) => [result.machine, result]));
    const sharesMachine = news.filter(ran).some(({ machine }) => oldOn.has(machine));
    const telling = news.filter((result) => oldOn.has(result.machine) || ran(result));
    const speed = speedBetween(data, each, from, to);
    return mostOf((telling.length ? telling : news).map((after) => {
      const before = oldOn.get(after.machine) ?? olds[0];
      const comparable = before.machine === after.machine || !sharesMachine;
      const start = fromNothing && after.state.faults.length ? withoutFaults(before) : before;
      return compareResults(data, each, start, after, comparable ? each.changes[before.reference][after.reference] : null, speed);
    }), seriousness);
  }

  function standIns(data, each, at) {
    if (each.byStack.has(at)) return [at];
    const measured = [...each.byStack.keys()];
    const [before, after] = [measured.findLast((other) => other < at), measured.find((other) => other > at)];
    const bracketed = before !== undefined && after !== undefined && data.stacks[before].track === data.stacks[after].track;
    return bracketed && !each.features.own ? [before, after] : [];
  }

  // `from` and `to` are places in the list of stacks, or -1 for a stack that the site does not know.
  return (data, each, from, to) => {
    const fromNothing = each.lacking.includes(data.stacks[from]?.backend);
    const [olds, news] = [from, to].map((at) => standIns(data, each, at));
    const pairs = fromNothing ? news.map((at) => [at, at])
      : olds.flatMap((one) => news.filter((other) => (other - one) * (to - from) >= 0).map((other) => [one, other]));
    const found = pairs.map((pair) => between(data, each, fromNothing, ...pair));
    const worst = mostOf(found.filter(Boolean), seriousness);
    const complete = each.byStack.has(to) && found.length > 0 && found.every(Boolean);
    const measured = complete && (fromNothing || each.byStack.has(from));
    const blocking = found.filter((compared) => compared?.blocks);
    const isHarmless = worst ? !blocking.length : !news.some((at) => each.byStack.get(at).some(({ state }) => state.faults.length));
    const dispensable = each.supplementary && !measured && isHarmless;
    const parts = each.parts.length ? distbench.distinct(blocking.flatMap(({ worseParts }) => worseParts)) : [];
    const worseParts = parts.includes("") ? [] : parts;
    return {
      of: each, worst, measured, fromNothing, dispensable, worseParts,
      waysToGetWorse: worseParts.length ? worseParts.map((part) => [...separately([part]), ...each.features.of_strategy]) : each.features.ways_to_use,
      blocks: complete && found.every(({ blocks }) => blocks),
      likely: complete && !measured && !found.some(({ blocks, doubt }) => blocks || doubt),
      mayBlock: Boolean(worst?.blocks),
      inDoubt: !dispensable && (!measured || Boolean(worst.doubt)),
    };
  };
})();
