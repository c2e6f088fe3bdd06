// One case on one stack: the causes, the loss curves, the traceback, and the command that reproduces it.
"use strict";

distbench.showDetails = (() => {
  const { caseOption, command, draw, element, load, root, summary, verdict } = distbench;
  // A loss may grow to 1e38 before it turns NaN. The chart ends this many of the reference's ranges away.
  const HEADROOM = 3;
  let latest;

  function curveData({ steps, reference, twins, case: own }, badStep) {
    const finite = (value) => (Number.isFinite(value) ? value : null);
    const rows = steps.map((step, at) => {
      const band = [reference, ...twins].map((run) => run[at]).filter(Number.isFinite);
      const [low, high] = [Math.min(...band), Math.max(...band)].map(finite);
      return { step, low, high, reference: finite(reference[at]), case: finite(own?.[at]) };
    });
    const values = (...names) => rows.flatMap((row) => names.map((name) => row[name])).filter(Number.isFinite);
    const [sound, all] = [values("low", "high"), values("low", "high", "case")];
    const [low, high] = sound.length ? [Math.min(...sound), Math.max(...sound)] : [0, 1];
    const range = high - low || Math.abs(high) || 1;
    const extent = [Math.max(Math.min(low, ...all), low - HEADROOM * range), Math.min(Math.max(high, ...all), high + HEADROOM * range)];

    const notes = [];
    const distance = (row) => Math.max(extent[0] - row.case, row.case - extent[1]);
    const [peak] = rows.filter((row) => row.case !== null && distance(row) > 0).sort((a, b) => distance(b) - distance(a));
    if (peak) notes.push(`This case's loss leaves the chart. Of the stored steps, it is furthest out at step ${peak.step}, where it reaches ${peak.case.toPrecision(3)}.`);
    const broken = (own ?? reference).findIndex((value) => !Number.isFinite(value));
    if (broken >= 0) notes.push(`By step ${steps[broken]} it is not finite.`);
    // SVG drops a path that strays very far outside.
    for (const row of rows) if (row.case !== null) row.case = Math.max(-1e3 * range + low, Math.min(row.case, 1e3 * range + high));

    const bad = badStep ? [{ step: badStep, label: `first bad step: ${badStep}`, align: badStep > steps.at(-1) / 2 ? "right" : "left" }] : [];
    return { datasets: { curve: rows, bad }, extent: [extent[0] - range / 20, extent[1] + range / 20], notes };
  }

  function curveFigure(title, band, curves, badStep, spec) {
    const { datasets, extent, notes } = curveData(curves, badStep);
    const chart = element("div", { class: "chart" });
    const keys = [curves.case && ["own", "this case"], ["reference", "one device"], ["band", band]].filter(Boolean);
    const figure = element("figure", {},
      element("figcaption", {}, element("h3", {}, title), keys.map(([kind, text]) => element("span", { class: `key ${kind}` }, text))),
      chart,
      notes.length > 0 && element("p", { class: "muted" }, notes.join(" ")));
    return { figure, draw: () => draw(chart, spec, datasets, { extent }) };
  }

  function figures({ exact, asWritten, neutralised, firstBadStep }, spec) {
    const off = neutralised?.length ? `, with ${neutralised.join(" and ")} switched off` : "";
    return [
      exact && curveFigure(`Reported loss${off}`, "twins, which differ by rounding", exact, firstBadStep, spec),
      asWritten && curveFigure("Reported loss, as written", "other seeds", asWritten, null, spec),
    ].filter(Boolean);
  }

  function listed(title, headings, rows) {
    const row = ([first, ...others]) => element("tr", {}, element("th", { scope: "row" }, first), others.map((each) => element("td", { class: "words" }, each)));
    const table = element("table", { class: "rows" },
      element("thead", {}, element("tr", {}, headings.map((each) => element("th", { scope: "col" }, each)))), element("tbody", {}, rows.map(row)));
    return rows.length ? [element("h3", {}, title), element("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": title }, table)] : [];
  }

  const workloadOption = (file) => (file ? [`--workload=${file}`] : []);

  function reproduce(data, name, row) {
    const status = row.faults.some((id) => !data.faultWithId.get(id).fromChange) ? 1 : row.verdict === "ok" ? 0 : 2;
    const meaning = [row.faults.length ? "as only a comparison with other stacks shows the fault" : "as the case is right", "as the case is wrong", "as it gives no evidence on such a machine"][status];
    const box = command("verify", row.stack, summary.repoOption(data.stackNamed.get(row.stack)), workloadOption(row.own_file), caseOption(name));
    return [element("h3", {}, "Reproduce it"), element("p", { class: "muted" }, `This exits with status ${status}, ${meaning}:`), box];
  }

  function facts(row, details) {
    const stackPage = element("a", { href: root + row.page }, "packages and other cases");
    const pairs = [["First bad step", details.firstBadStep], ["Devices", details.devices], ["Measured", details.measuredAt.slice(0, 10)], ["Machine", row.machine], ["Stack", stackPage]];
    return element("dl", { class: "facts" },
      pairs.filter(([, value]) => value).map(([term, value]) => element("div", {}, element("dt", {}, term), element("dd", {}, value))));
  }

  return async (data, name, row, rows, spec) => {
    latest = row;
    const target = document.getElementById("details");
    target.replaceChildren(); // or the last stack's details would stand under the new choice while these load
    document.getElementById("picked-title").replaceChildren(`${row.stack} `, verdict(row.verdict));
    const measured = row.verdict !== "not measured";
    const from = async (address) => (await load(address)).find((each) => each.case === name && each.version === row.version);
    const own = measured && (await from(row.details));
    const details = own?.sameAs ? { ...(await from(own.sameAs)), ...own } : own;
    if (latest !== row) return;
    if (!details) {
      const ownFile = rows.find((each) => each.own_file)?.own_file;
      return target.replaceChildren(element("p", {}, "This case has no record on this stack. To measure it:"),
        command("run", row.stack, summary.repoOption(data.stackNamed.get(row.stack)), workloadOption(ownFile), caseOption(name)));
    }
    const curves = figures(details, spec);
    const sound = name.endsWith("/single") ? "It trains. This is the reference for the other strategies." : details.isLaw ? "It agrees with the plain run." : "It agrees with one device.";
    const notes = [!details.findings.length && (details.remark || sound), row.event && `Since the stack before: ${row.event}.`,
      details.carried && `This result was ${details.carried}.`,
      row.outdated && "It was measured with an older version of the workload or of distbench."];
    target.replaceChildren(
      element("ul", { class: "findings" }, details.findings.map((each) => element("li", {}, verdict(each.verdict), element("span", {}, distbench.withCode(each.cause))))),
      ...row.faults.map((id) => element("p", {}, "The fault: ", summary.faultLink(data.faultWithId.get(id)))),
      ...notes.filter(Boolean).map((text) => element("p", {}, text)),
      facts(row, details),
      ...listed("Pairs that must be equal, but are not", ["Pair", "Is", "Must be"], details.unequal),
      ...listed("Variables that did not come back as they were saved", ["Variable", "Loaded", "Saved"], details.lostState),
      ...listed("The smallest sets of parts that fail", ["Parts", "Verdict", "Cause"], details.culprits.map(([parts, name, cause]) => [parts, verdict(name), cause])),
      ...curves.map(({ figure }) => figure),
      ...(details.traceback ? [element("h3", {}, "Traceback"), element("pre", { class: "traceback", tabindex: 0 }, details.traceback)] : []),
      ...reproduce(data, name, row));
    await Promise.all(curves.map((each) => each.draw()));
  };
})();
