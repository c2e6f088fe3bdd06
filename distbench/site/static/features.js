// "Can I use it?": features by kinds of strategy, for one stack.
"use strict";

(() => {
  const { chosen, count, distinct, element, go, onView, query, summary, verdictClass, withQuery } = distbench;
  const form = document.getElementById("picker");
  const ORDINARY = "plain fit";

  // A long name may break before a capital letter, or after a dot or an underscore.
  const withBreaks = (name) => name.split(/(?<=[a-z])(?=[A-Z(])|(?<=[._])/).flatMap((part, at) => (at ? [element("wbr", {}), part] : [part]));

  function casesFor(data, feature, kind, cases) {
    const ofKind = cases.filter(({ features }) => features.kind === kind);
    return feature === ORDINARY
      ? ofKind.filter(({ features }) => !features.own && !features.of_workload.length && features.of_strategy.every((name) => name === kind))
      : summary.casesTesting(feature, [feature, kind], ofKind).map((each) => summary.forFeatures(data, each, [feature]));
  }

  // A stack that was not measured is never called ok. It is said to lie in a fault's range, if it does.
  function judge(data, cases, stack) {
    const states = cases.flatMap((each) => (each.byStack.get(stack.at) ?? []).map(({ state }) => ({ ...state, of: each })))
      .filter(({ of, parts, trained }) => !of.chosenParts || !trained || of.chosenParts.every((part) => parts.includes(part))); // the release may lack the part
    const worst = states.reduce((one, other) => (other.severity > one.severity ? other : one), states[0]);
    const unmeasured = cases.filter(({ byStack }) => !byStack.has(stack.at));
    const isAround = (fault) => fault.verdict !== "changed" && fault.spans.some(([first, last]) => first <= stack.at && stack.at <= last);
    const around = data.faults.filter((fault) => isAround(fault) && unmeasured.some((each) => fault.cases.includes(each.case) && summary.concerns(each, fault)));
    const faults = distinct(states.flatMap(({ ids }) => ids)).map((id) => data.faultWithId.get(id));
    if (!faults.length && around.length) return { verdict: "not measured", faults: around, suspected: true };
    const leading = worst?.ids.length ? [data.faultWithId.get(worst.ids[0])] : [];
    // A fault that only the comparison of stacks shows leaves the case's own verdict at ok.
    const verdict = faults.length && !worst.faults.length ? faults[0].verdict : worst?.verdict ?? "not measured";
    return { verdict, faults: distinct([...leading, ...faults]), of: worst?.of ?? cases[0] };
  }

  function cell(found, feature, kind, stack, machine) {
    if (!found) return element("td", {});
    const href = found.faults[0]?.page ?? withQuery(found.of.page, { machine, track: stack.track, stack: stack.name });
    const text = found.suspected ? "not measured, but wrong before and after" : found.verdict;
    const style = found.suspected ? "suspected" : verdictClass(found.verdict);
    return element("td", {}, element("a", { class: `cell ${style}`, href, title: `${feature}, ${kind}: ${text}`, "data-kind": kind },
      element("span", { class: "mark" }), element("span", { class: "word" }, found.suspected ? "likely wrong" : found.verdict)));
  }

  function tally(rows, stack, text, backend) {
    if (!rows.length) return [`No case tests “${text}” on ${backend}, so nothing is known about it.`];
    const having = (test) => rows.filter(({ cells }) => cells.some((each) => each && test(each))).length;
    const [wrong, suspected] = [having((each) => each.faults.length && !each.suspected), having((each) => each.suspected)];
    const unknown = rows.filter(({ cells }) => !cells.some((each) => each && (each.verdict === "ok" || each.faults.length))).length;
    const parts = [(wrong || !suspected) && `${wrong} with a fault`, suspected && `${suspected} likely wrong`, unknown && `${unknown} without evidence`];
    return [element("strong", {}, stack.name), `: ${count(rows.length, "feature")}, ${parts.filter(Boolean).join(", ")}.`];
  }

  form.addEventListener("change", ({ target }) => target.name === "stack" && go({ stack: target.value }));
  form.addEventListener("input", ({ target }) => target.name === "feature" && go({ feature: target.value }, { typing: true }));

  onView(async () => {
    const data = await summary.load();
    const machine = chosen("machine", data.machines, "");
    const track = chosen("track", data.stacks.map((each) => each.track), data.stacks[0].track);
    const newest = data.stacks.findLast((each) => each.track === track && each.measured);
    const stack = data.stackNamed.get(chosen("stack", [...data.stackNamed.keys()], newest.name));
    summary.offerStacks(form.elements.stack, data.stacks, stack.name);
    const text = query().get("feature") ?? "";
    if (form.elements.feature.value !== text) form.elements.feature.value = text;

    const casesOn = (backend) => summary.onBackend(data, summary.onMachine(data, data.cases, machine), backend);
    const [cases, allKinds] = [casesOn(stack.backend), data.backends.flatMap(({ kinds }) => kinds)];
    const tested = data.backendNamed.get(stack.backend).kinds.filter((kind) => cases.some(({ features }) => features.kind === kind));
    // The same release of Keras on each other backend gets one column, for all its strategies together.
    const others = data.stacks.filter((each) => each.backend !== stack.backend && each.measured && each.label === stack.label
      && [each, stack].every(({ track, backend }) => track === data.mainTracks.get(backend))).map((each) => ({ stack: each, cases: casesOn(each.backend) }));
    function beside(feature, other) {
      const isTelling = (each) => summary.isSpread(each) || each.byStack.get(other.stack.at)?.[0].state.faults.length; // one device does not speak for a strategy
      const { name, kinds: ofOther } = data.backendNamed.get(other.stack.backend);
      const own = (named.length ? named.map((kind) => summary.inWordsOf(data, name, kind)) : ofOther).flatMap((kind) => casesFor(data, feature, kind, other.cases)).filter(isTelling);
      return cell(own.length > 0 && judge(data, own, other.stack), feature, `on ${titleOf(other)}`, other.stack, machine);
    }
    const titleOf = (other) => data.backendNamed.get(other.stack.backend).title;
    // A search that names only strategies keeps their columns, with every feature.
    const named = data.features.some((name) => !allKinds.includes(name) && summary.hasText(name, text)) ? []
      : tested.filter((kind) => allKinds.some((name) => summary.hasText(name, text) && summary.inWordsOf(data, stack.backend, name) === kind));
    const kinds = named.length ? named : tested;
    const inFirstRow = [...allKinds, ...data.ordinary];
    const isShown = (feature) => named.length > 0 || [feature, ...(feature === ORDINARY ? data.ordinary : [])].some((name) => summary.hasText(name, text));
    const rows = [ORDINARY, ...data.features.filter((name) => !inFirstRow.includes(name))].filter(isShown).map((feature) => {
      const cells = kinds.map((kind) => casesFor(data, feature, kind, cases)).map((own) => own.length > 0 && judge(data, own, stack));
      return { feature, cells, faults: distinct(cells.flatMap((each) => each.faults ?? [])) };
    }).filter(({ cells }) => cells.some(Boolean));
    const rank = ({ feature, faults }) => (feature === ORDINARY ? 0 : faults.length ? 1 : 2);
    rows.sort((one, other) => rank(one) - rank(other));

    document.getElementById("tally").replaceChildren(...tally(rows, stack, text, titleOf({ stack })), machine ? ` That is on ${machine} alone.` : "");
    const head = element("tr", {}, element("th", { scope: "col" }, "Feature"),
      kinds.map((kind) => element("th", { scope: "col", title: kind }, element("span", {}, kind === "one device" ? "no strategy" : kind.replace(/(\BMirrored)?Strategy$/, "")))),
      others.map((other) => element("th", { scope: "col", class: "beside" }, element("span", {},
        element("a", { href: withQuery("", { stack: other.stack.name, track: null }, location.search) }, `on ${titleOf(other)}`)))));
    document.getElementById("matrix").replaceChildren(...(rows.length ? [element("thead", {}, head), element("tbody", {}, rows.map(({ feature, cells, faults }) =>
      element("tr", { "data-feature": feature },
        element("th", { scope: "row" }, element("strong", {}, withBreaks(feature)), faults.map((fault) => element("p", { class: "muted" }, summary.faultLink(fault)))),
        cells.map((each, at) => cell(each, feature, kinds[at], stack, machine)), others.map((other) => beside(feature, other)))))] : []));
  });
})();
