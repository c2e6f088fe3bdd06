// A case's page: its charts and figures along one track. The timings in a view come from one machine.
"use strict";

(() => {
  const { chosen, distinct, draw, element, go, load, objects, onView, query, root, setOptions } = distbench;
  const { showDetails, split, summary, verdict, withQuery } = distbench;
  const { case: name, source } = document.getElementById("case").dataset;
  const choices = document.getElementById("choices");
  const picker = document.getElementById("picker");

  const whole = (value) => Math.round(value).toLocaleString("en");
  const loss = (value) => (value === null ? "" : Number(value.toPrecision(4)).toString());
  const ownLoss = (row) => loss(row.loss_case) || (row.verdict === "collapsed" ? "not finite" : "");
  const share = (value) => (value === null ? "" : `${(100 * value).toFixed(1)}%`);
  const speed = (row) => (row.throughput_case === null ? "" : `${whole(row.throughput_case)} (${whole(row.low)} to ${whole(row.high)})`);

  // Each track's first view has all machines. A stack in the link decides the track.
  function chooseView(data, views) {
    const tracks = distinct(views.map(({ track }) => track));
    const ofStack = data.stackNamed.get(query().get("stack"))?.track;
    const track = chosen("track", tracks, tracks.includes(ofStack) ? ofStack : tracks[0]);
    const [whole, ...narrowed] = views.filter((view) => view.track === track);
    const machine = chosen("machine", whole.machines, "");
    setOptions(choices.elements.track, tracks, track);
    setOptions(choices.elements.machine, ["", ...[...whole.machines].sort()], machine, (each) => each || "All");
    return narrowed.find(({ machines }) => machines[0] === machine) ?? whole;
  }

  function offerOtherCases(data) {
    const cases = data.cases.map((each) => [...split(each.case), each.page]);
    const [workload, strategy] = split(name);
    setOptions(choices.elements.workload, distinct(cases.map(([each]) => each)), workload);
    setOptions(choices.elements.strategy, cases.filter(([each]) => each === workload).map(([, each]) => each), strategy);
    choices.onchange = ({ target }) => {
      if (target.name === "track") return go({ track: target.value, stack: null, machine: null });
      if (target.name === "machine") return go({ machine: target.value, stack: picker.elements.stack.value });
      const own = cases.filter(([each]) => each === choices.elements.workload.value);
      const [, , page] = own.find(([, each]) => each === choices.elements.strategy.value) ?? own[0];
      location = `${root}${page}${location.search}#${target.id}`; // the fragment gives the focus back
    };
  }

  // A line breaks where the workload was edited, since those figures cannot be compared.
  function forCharts(data, rows) {
    let [stretch, version] = [0, null];
    return rows.map((row) => ({
      ...row,
      label: data.stackNamed.get(row.stack).label,
      stretch: row.version && version !== (version = row.version) ? ++stretch : stretch,
      "samples a second": speed(row) || "none",
      loss: ownLoss(row) || "none",
      accuracy: share(row.accuracy_case) || "none",
      "what changed": row.event || "nothing",
    }));
  }

  function room(rows) {
    const lastLoss = rows.findLast((row) => row.loss_case !== null)?.loss_case;
    const lastAccuracy = rows.findLast((row) => row.accuracy_case !== null)?.accuracy_case;
    return [-1, 1].map((side) => ({ loss_case: lastLoss * (1 + 0.05 * side), accuracy_case: lastAccuracy + 0.02 * side }));
  }

  function tableRow(row, picked, isTimed) {
    const link = element("a", { href: withQuery("", { stack: row.stack }, location.search) }, row.stack);
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      pick(row);
      picker.elements.stack.focus({ preventScroll: true });
    };
    const scaling = row.throughput_case && row.throughput_reference && `${(row.throughput_case / row.throughput_reference).toFixed(2)}x`;
    const costs = [row.first_step && `${row.first_step.toFixed(1)} s`, row.peak_bytes && `${whole(row.peak_bytes / 1e6)} MB`];
    const numbers = [...(isTimed ? [speed(row), scaling, ...costs] : []), ownLoss(row), loss(row.loss_reference), share(row.accuracy_case), share(row.accuracy_reference)];
    const notes = [row.faster_but_wrong && "faster but wrong", row.event, row.outdated && "an older version of the workload"];
    return element("tr", row === picked ? { "aria-current": "true" } : {},
      element("th", { scope: "row" }, link),
      element("td", {}, verdict(row.verdict)),
      numbers.map((text) => element("td", { class: "number" }, text || "n/a")),
      element("td", { class: "words" }, notes.filter(Boolean).join("; ")));
  }

  function pick({ stack }) {
    go({ stack });
    document.getElementById("picked").scrollIntoView({ block: "nearest" });
  }
  picker.onchange = ({ target }) => go({ stack: target.value });

  // A panel without any figure is left out, and a sentence says so.
  function historyChart(spec, rows, view, data) {
    const has = (figure) => rows.some((row) => Number.isFinite(row[`${figure}_case`]));
    const notes = [
      !has("throughput") && "This case was not timed, so there is no chart of its speed.",
      has("throughput") && data.machines.length > 1 && `Its speed was measured on ${view.machines[0]}.`,
      !has("loss") ? "It never trained to the end here, so the marks show only its verdicts." : !has("accuracy") && "It reports no accuracy.",
    ];
    document.getElementById("history-note").textContent = notes.filter(Boolean).join(" ");
    const panels = spec.vconcat.filter((panel) => panel.name === "loss" || has(panel.name));
    return { ...spec, vconcat: has("loss") ? panels : spec.vconcat.filter((panel) => panel.name === "verdicts") };
  }

  onView(async () => {
    const [data, charts, views] = await Promise.all([summary.load(), load("data/charts.js"), load(source)]);
    offerOtherCases(data);
    const view = chooseView(data, views);
    const rows = forCharts(data, objects(view));
    const stacks = rows.map(({ stack }) => stack);
    const measured = rows.filter((row) => row.verdict !== "not measured");
    const picked = rows[stacks.indexOf(chosen("stack", stacks, measured.at(-1).stack))];
    picker.elements.stack.dataset.values = ""; // the same stacks have other verdicts on another machine
    setOptions(picker.elements.stack, [...stacks].reverse(), picked.stack, (stack) => `${stack} (${rows[stacks.indexOf(stack)].verdict})`);
    const isTimed = rows.some((row) => row.throughput_case !== null);
    for (const each of document.querySelectorAll(".timing, #timing-note")) each.hidden = !isTimed;
    document.querySelector("#figures tbody").replaceChildren(...measured.map((row) => tableRow(row, picked, isTimed)).reverse());

    const datasets = { rows, room: room(rows), picked: [picked], events: rows.filter(({ event }) => event) };
    const labels = rows.map((row) => row.label);
    const drawing = draw(document.getElementById("history"), historyChart(charts.history, rows, view, data), datasets, { labels }, pick);
    await showDetails(data, name, picked, rows, charts.curve).finally(() => drawing);
  });
})();
