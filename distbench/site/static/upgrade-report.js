// The upgrade page's answer in words, and the cases behind it.
"use strict";

distbench.upgradeReport = (() => {
  const { answer, caseOption, command, compare, count, distinct, element, numberRange, summary, verdict, withQuery } = distbench;
  const MOST_DOUBTS = 3;
  const joined = (items) => items.flatMap((each, at) => (at ? [", ", each] : [each]));
  const faultsOf = (data, states) => distinct(states.flatMap(({ ids }) => ids)).map((id) => data.faultWithId.get(id));

  // A case is listed under the first that fits. Those marked as folded need no action.
  const SECTIONS = [
    { id: "breaks", title: "What breaks", fits: ({ blocks, worst }) => blocks && worst.change === "regressed" },
    { id: "changed", title: "Changed on one device", fits: ({ blocks, worst }) => blocks && worst.change === "changed" },
    { id: "slower", title: "Slower", fits: ({ blocks }) => blocks },
    { id: "maybe", title: "Not measured on both, and worse between the nearest versions that were", fits: ({ mayBlock }) => mayBlock },
    { id: "doubts", title: "Without evidence", fits: ({ inDoubt, measured }) => inDoubt || !measured, folded: true },
    { id: "fixed", title: "What is fixed", fits: ({ worst }) => worst.change === "fixed", folded: true },
    { id: "stays", title: "What stays wrong", fits: ({ worst }) => worst.next.faults.length > 0, folded: true },
    { id: "untested", title: "Skipped, or too chaotic to judge", fits: ({ worst }) => !worst.givesEvidence, folded: true },
    { id: "unchanged", title: "Unchanged", fits: () => true, folded: true },
  ];

  function speedText(data, { ratio, via, machine, ...speed }) {
    const time = `${summary.milliseconds({ ratio, ...speed })} ms ${ratio > 1 ? "more" : "less"} a step`;
    const steps = via?.map((each) => `${data.stacks[each.old].name} to ${data.stacks[each.new].name}`).join(" and ");
    return `Step time ${ratio.toFixed(2)}x, ${time}, confirmed in pairs on ${data.machines[machine]}${via ? `, on the way: ${steps}` : ""}.`;
  }

  function whyNoGo(data, { blocking, counted, onlySpeedBlocks }, isScoped) {
    const worse = blocking.filter(({ worst }) => worst.change === "regressed").map(({ worst }) => worst);
    const fresh = distinct(worse.flatMap(({ old, next }) => {
      const ids = next.ids.filter((id) => !old.ids.includes(id));
      return ids.length ? ids : next.ids;
    }));
    const slower = blocking.filter(({ worst }) => worst.slower).map(({ worst }) => worst.speed);
    const changed = blocking.filter(({ worst }) => worst.moved);
    const fixes = onlySpeedBlocks && counted.some(({ worst }) => worst?.gone.length);
    return [
      element("p", {}, `${isScoped ? "It gets worse" : "Ordinary training gets worse"} in ${blocking.length} of ${count(counted.length, "case")}.`,
        onlySpeedBlocks && ` Only speed blocks${fixes ? ", and the move also ends a fault: weigh one against the other" : ""}.`),
      element("ul", {},
        fresh.map((id) => element("li", {}, summary.faultLink(data.faultWithId.get(id)))),
        changed.length > 0 && element("li", {}, `Results change on one device in ${count(changed.length, "case")}.`),
        slower.length > 0 && element("li", {}, `Steps take ${numberRange(slower.map(({ ratio }) => ratio.toFixed(2)))}x as long in ${count(slower.length, "case")}, `,
          `which is ${numberRange(slower.map(summary.milliseconds))} ms more a step. A fixed cost like that means little to a large model.`)),
    ];
  }

  function unlessList(found) {
    const link = (features) => element("a", { href: withQuery("", { feature: features }, location.search) }, features.join(" with "));
    return joined([...found.unless].sort((a, b) => summary.alphabetically(a[0], b[0])).map(link));
  }

  // What a move to another backend gains and loses, which the decision alone does not say.
  function aboutTheMove(data, { cases }, { from, to }) {
    const [old, next] = [from, to].map(({ backend }) => data.backendNamed.get(backend).title);
    const kept = new Set(summary.featuresOf(summary.onBackend(data, data.cases, to.backend)));
    const lost = summary.featuresOf(summary.onBackend(data, data.cases, from.backend)).filter((name) => !kept.has(summary.inWordsOf(data, to.backend, name)));
    const fixed = cases.filter(({ measured, worst }) => measured && worst.gone.length && !worst.next.faults.length);
    const ended = faultsOf(data, fixed.map(({ worst }) => worst.old));
    const ratios = cases.filter(({ worst }) => worst?.speed).map(({ worst }) => worst.speed.ratio.toFixed(2));
    return element("div", { id: "move" },
      element("p", {}, `This is a move between backends, from ${old} to ${next}. `,
        ratios.length > 0 && `In ${count(ratios.length, "case")} timed in pairs, a step on ${next} takes ${numberRange(ratios)} times as long.`),
      lost.length > 0 && element("p", {}, `The answer does not cover what has no case on ${next}: ${lost.join(", ")}.`),
      ended.length > 0 && element("details", {}, element("summary", {}, `The move leaves ${count(ended.length, "fault")} behind`),
        element("ul", {}, ended.map((fault) => element("li", {}, summary.faultLink(fault))))));
  }

  function explanation(data, found, isScoped, { from, to }) {
    const { decision, doubts, unless, cases } = found;
    const unmeasured = cases.filter(({ measured }) => !measured).length;
    const judged = cases.filter(({ measured, blocks, worst }) => measured && !blocks && worst.givesEvidence).length;
    const more = doubts.length > MOST_DOUBTS ? `; and ${doubts.length - MOST_DOUBTS} more` : "";
    const opening = {
      "no-go": () => whyNoGo(data, found, isScoped),
      go: () => [element("p", {}, `Nothing got worse in ${unless.length ? "the other " : ""}${count(judged, "case")}${unless.length ? "" : " that ran on both"}.`)],
      undecided: () => [element("p", {}, found.likely
        ? `It is likely a go: ${from.name} was not measured for this, but the move passes from the measured versions on either side of it.`
        : `There is too little evidence for a go: ${doubts.slice(0, MOST_DOUBTS).join("; ")}${more}.`)],
    }[decision]();
    // Where ordinary training breaks, so does nearly every feature. Where it is slower, other cases are slower too.
    const goesWrong = (each) => !found.counted.includes(each) && each.mayBlock && ["regressed", "changed"].includes(each.worst.change);
    const isNews = decision !== "no-go" || (found.onlySpeedBlocks && cases.some(goesWrong));
    const lead = decision === "go" ? "Unless you use " : "Apart from that, it gets worse with ";
    const worse = unless.length > 0 && isNews && element("p", { id: "unless" }, lead, unlessList(found), ".");
    const aboutClasses = worse && cases.some(({ mayBlock, worseParts }) => mayBlock && worseParts.length)
      && element("p", { class: "muted" }, "A class may be named although only one of its arguments goes wrong; its link shows which.");
    const untimed = decision !== "no-go" && !cases.some(({ worst }) => worst?.speed);
    const limits = [
      unmeasured > 0 && `${count(unmeasured, "case")} not measured on both versions`,
      found.notTested.length > 0 && found.notTested.join(", "),
      untimed && "speed, since these cases were not timed between the two",
    ].filter(Boolean);
    const slowerElsewhere = untimed ? summary.onBackend(data, data.cases, to.backend).map((each) => compare(data, each, from.at, to.at).worst).filter((worst) => worst?.slower) : [];
    const nearest = decision === "undecided" && !found.likely && from.at >= 0 && !from.measured && data.stacks
      .filter(({ track, measured }) => measured && track === from.track).sort((a, b) => Math.abs(a.at - from.at) - Math.abs(b.at - from.at))[0];
    const acrossMachines = cases.some(({ measured, worst }) => measured && worst.before.machine !== worst.after.machine && worst.givesEvidence);
    return [
      ...(decision === "go" ? [worse, aboutClasses, ...opening] : [...opening, worse, aboutClasses]),
      from.backend !== to.backend && aboutTheMove(data, found, { from, to }),
      nearest && element("p", {}, `${from.name} was not measured. The nearest that was is `,
        element("a", { href: withQuery("", { from: nearest.name }, location.search) }, nearest.name), "."),
      slowerElsewhere.length > 0 && element("p", { id: "slower-elsewhere" }, `Other cases are confirmed to take ${numberRange(slowerElsewhere.map(({ speed }) => speed.ratio.toFixed(2)))}x as long `,
        "after this move. These may too, and the command below would then say no-go."),
      limits.length > 0 && element("p", { class: "muted" }, `Not tested: ${limits.join("; ")}.`),
      acrossMachines && element("p", { class: "muted" }, "Some cases were measured on a different machine for each version."),
    ];
  }

  // The same choice as `distbench advise` makes.
  function alternatives(data, scope, { from, to }) {
    const later = data.stacks.filter(({ track, at }) => track === to.track && (track !== from.track || at > from.at)).reverse();
    const answers = [];
    for (const stack of later) {
      answers.push({ stack, ...answer(data, scope, from.at, stack.at) });
      if (answers.at(-1).isSafe) break;
    }
    const link = (id, { stack }) => element("a", { id, href: withQuery("", { from: from.name, to: stack.name }, location.search) }, stack.name);
    const [safe, recommended] = [answers.find(({ isSafe }) => isSafe), answers.find(({ isRecommended }) => isRecommended)];
    const slower = answers.filter((each) => each.onlySpeedBlocks && !each.leavesOrdinaryTrainingWrong).sort((a, b) => a.slowdown - b.slowdown);
    const isWrong = answers.some(({ counted }) => counted.some(({ worst }) => worst?.old.faults.length));
    return [
      recommended && recommended !== safe && recommended.stack !== to && ["The newest version that is a go for ordinary training is ", link("recommended", recommended), ". "],
      safe && [`The newest version on which nothing ${scope.named.size ? "that you named " : ""}gets worse is `, link("safe", safe), ". "],
      !safe && !recommended && `No newer version is known to be safe from ${from.name}. `,
      !recommended && isWrong && slower.length > 0 && ["Only speed blocks ", link("way-out", slower[0]), ", where ordinary training is right."],
    ].flat();
  }

  function decisionCard(data, scope, found, ends) {
    const { word, likely, cases, unless } = found;
    const wrong = found.decision === "go" ? faultsOf(data, cases.filter(({ measured, blocks }) => measured && !blocks).map(({ worst }) => worst.next)) : [];
    const ordinary = wrong.filter(({ triggers }) => !triggers.length);
    const headline = word === "go-unless" ? (unless.length ? "GO, unless…" : "GO, as far as measured") : likely ? "UNDECIDED, likely go" : word.toUpperCase();
    const shown = scope.named.size ? wrong : ordinary;
    return element("section", { class: `card decision ${word}${wrong.length ? " still-wrong" : ""}`, "data-decision": word },
      element("h2", {}, element("strong", {}, headline), ` ${ends.from.name} to ${ends.to.name}`,
        ordinary.length > 0 ? ", but ordinary training is still wrong" : word === "go" && wrong.length > 0 && `, but it keeps ${count(wrong.length, "fault")}`),
      explanation(data, found, scope.named.size > 0 || found.counted.some(({ of }) => !of.features.ordinary), ends),
      shown.length > 0 && element("ul", {}, shown.map((fault) => element("li", {}, "Still wrong: ", summary.faultLink(fault)))),
      wrong.length > shown.length && element("p", {}, ends.from.backend === ends.to.backend ? `Both versions have ${count(wrong.length, "fault")} in common. ` : "Some cases are wrong on both backends. ",
        element("a", { href: withQuery("features.html", { stack: ends.to.name }) }, `See what is wrong on ${ends.to.name}.`)),
      element("p", {}, alternatives(data, scope, ends)));
  }

  // A change whose right side is known has become a fault, which only the other side has.
  function rightSide(data, { old, next }) {
    const only = (one, other) => faultsOf(data, [one]).some(({ id, fromChange }) => fromChange && !other.ids.includes(id));
    const [ended, brought] = [only(old, next), only(next, old)];
    return ended !== brought && (ended ? "This is a correction: the version that you leave is wrong here." : "The version that you leave is right here.");
  }

  function caseItem(data, { of, worst, measured, fromNothing }, machine, { from, to }) {
    const shown = !fromNothing && (worst?.change === "fixed" || !of.byStack.has(to.at) || of.lacking.includes(to.backend)) ? from : to;
    const link = withQuery(of.page, { machine, track: shown.track, stack: shown.name });
    const verdicts = measured ? [worst.old, worst.next] : [from, to].map(({ at }) => of.byStack.get(at)?.[0].state);
    if (fromNothing) verdicts[0] = { verdict: "skipped" };
    const absent = (fromNothing ? [to] : [from, to]).filter(({ at }) => !of.byStack.has(at)).map(({ name }) => name);
    const standIns = worst && `From ${data.stacks[worst.before.stack].name} to ${data.stacks[worst.after.stack].name} it is ${worst.old.verdict} to ${worst.next.verdict}.`;
    const texts = [
      !measured && (absent.length ? `It was not measured on ${distinct(absent).join(" or ")}. ${standIns ?? ""}` : "It was measured with two versions of the workload or of distbench."),
      fromNothing && `It cannot run on ${data.backendNamed.get(from.backend).title}.`,
      measured && worst.doubt && `It ${worst.doubt}.`,
      ...(worst?.next.causes ?? []),
      worst?.moved && `${worst.moved[0].toUpperCase()}${worst.moved.slice(1)}.`,
      worst?.moved && rightSide(data, worst),
      worst?.speed?.confirmed && speedText(data, worst.speed),
    ];
    return element("li", { "data-case": of.case, "data-change": measured ? worst.change : "" },
      element("div", {}, element("a", { href: link }, of.case), element("br", {}),
        verdict(verdicts[0]?.verdict ?? "not measured"), " to ", verdict(verdicts[1]?.verdict ?? "not measured")),
      element("div", {}, faultsOf(data, worst ? [worst.next] : []).map((fault) => element("p", {}, summary.faultLink(fault))),
        texts.filter(Boolean).map((text) => element("p", {}, distbench.withCode(text))),
        (worst?.gone ?? []).map(({ cause }) => element("p", { class: "muted" }, `No longer found: ${cause}`))));
  }

  function sections(data, { cases }, machine, ends) {
    const MOST_UNFOLDED = 12;
    const homes = cases.map((each) => SECTIONS.find(({ fits }) => fits(each)));
    return SECTIONS.filter((section) => homes.includes(section)).map((section) => {
      const own = cases.filter((_, at) => homes[at] === section).sort((a, b) => summary.isEssential(b.of) - summary.isEssential(a.of));
      const list = (some) => element("ul", { class: "cases" }, some.map((each) => caseItem(data, each, machine, ends)));
      const shown = section.folded && cases.length > MOST_UNFOLDED ? 0 : MOST_UNFOLDED;
      const rest = own.slice(shown);
      return element("section", { class: "card", id: section.id }, element("h2", {}, `${section.title} (${own.length})`), list(own.slice(0, shown)),
        rest.length > 0 && element("details", {}, element("summary", {}, shown ? `The other ${rest.length}` : "Show them"), list(rest)));
    });
  }

  // `check` runs either the built-in workloads or the files that it is given. A case that cannot run is left out,
  // unless that is why there is no decision.
  function checkSection(found, { from, to }) {
    const fileOf = ({ of }) => of.states.at(-1).ownFile;
    const cases = found.counted.filter(({ worst }) => found.decision === "undecided" || !worst || worst.givesEvidence);
    const commands = [cases.filter((each) => fileOf(each) === null), cases.filter((each) => fileOf(each) !== null)]
      .filter((group) => group.length)
      .map((group) => command("check", from.name, to.name, summary.repoOption(from, to),
        distinct(group.map(fileOf)).filter(Boolean).map((file) => `--workload=${file}`), group.flatMap(({ of }) => caseOption(of.case))));
    return commands.length > 0 && from.name !== to.name && element("section", { class: "card", id: "speed" }, element("h2", {}, "Check it on your machine"),
      element("p", {}, "This trains and times the cases that decide the answer. It exits with status 0 for go, 1 for no-go and 2 for undecided."), commands);
  }

  return (data, scope, machine, ends) => {
    const found = answer(data, scope, ends.from.at, ends.to.at);
    return [decisionCard(data, scope, found, ends), [...sections(data, found, machine, ends), checkSection(found, ends)].filter(Boolean)];
  };
})();
