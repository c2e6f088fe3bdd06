// A case's page: its charts and figures along one track on one machine, so that machines never share a line.
"use strict";

(() => {
  const { chosen, distinct, draw, element, go, load, objects, onView, query, root, setOptions } = distbench;
  const { showDetails, split, verdict, withQuery } = distbench;
  const { case: name, source } = document.getElementById("case").dataset;
  const choices = document.getElementById("choices");
  const picker = document.getElementById("picker");

  const whole = (value) => Math.round(value).toLocaleString("en");
  const loss = (value) => (value === null ? "" : Number(value.toPrecision(4)).toString());
  const ownLoss = (row) => loss(row.loss_case) || (row.verdict === "collapsed" ? "not finite" : "");
  const share = (value) => (value === null ? "" : `${(100 * value).toFixed(1)}%`);
  const speed = (row) => (row.throughput_case === null ? "" : `${whole(row.throughput_case)} (${whole(row.low)} to ${whole(row.high)})`);

  function chooseBoard(boards) {
    const asked = query();
    const likely = boards.find(({ track }) => track === asked.get("track")) ?? boards[0];
    const machines = distinct(boards.map(({ machine }) => machine));
    const machine = chosen("machine", machines, likely.machine);
    const tracks = boards.filter((board) => board.machine === machine).map(({ track }) => track);
    const track = chosen("track", tracks, tracks[0]);
    setOptions(choices.elements.machine, machines, machine);
    setOptions(choices.elements.track, tracks, track);
    return boards.find((board) => board.machine === machine && board.track === track);
  }

  function offerOtherCases(pages) {
    const cases = pages.map(([each, page]) => [...split(each), page]);
    const [workload, strategy] = split(name);
    setOptions(choices.elements.workload, distinct(cases.map(([each]) => each)), workload);
    setOptions(choices.elements.strategy, cases.filter(([each]) => each === workload).map(([, each]) => each), strategy);
    choices.onchange = ({ target }) => {
      if (target.name === "track") return go({ track: target.value, stack: null });
      if (target.name === "machine") return go({ machine: target.value, track: null, stack: null });
      const own = cases.filter(([each]) => each === choices.elements.workload.value);
      const [, , page] = own.find(([, each]) => each === choices.elements.strategy.value) ?? own[0];
      location = `${root}${page}${location.search}#${target.id}`; // the fragment gives the focus back
    };
  }

  // A line breaks where the workload was edited, since those figures cannot be compared.
  function forCharts(rows, track) {
    let stretch = 0;
    return rows.map((row, at) => ({
      ...row,
      label: row.stack.startsWith(`${track}-`) ? row.stack.slice(track.length + 1).replace(/^\d+\+g(?=[0-9a-f]+$)/, "") : row.stack,
      stretch: at && row.version !== rows[at - 1].version ? ++stretch : stretch,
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

  function tableRow(row, picked) {
    const link = element("a", { href: withQuery("", { stack: row.stack }, location.search) }, row.stack);
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      pick(row);
      picker.elements.stack.focus({ preventScroll: true });
    };
    const scaling = row.throughput_case && row.throughput_reference && `${(row.throughput_case / row.throughput_reference).toFixed(2)}x`;
    const costs = [row.first_step && `${row.first_step.toFixed(1)} s`, row.peak_bytes && `${whole(row.peak_bytes / 1e6)} MB`];
    const numbers = [speed(row), scaling, ...costs, ownLoss(row), loss(row.loss_reference), share(row.accuracy_case), share(row.accuracy_reference)];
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

  onView(async () => {
    const [pages, charts, boards] = await Promise.all(["data/cases.js", "data/charts.js", source].map(load));
    offerOtherCases(pages);
    const board = chooseBoard(boards);
    const rows = forCharts(objects(board), board.track);
    const stacks = rows.map(({ stack }) => stack);
    const newest = rows.findLast((row) => row.verdict !== "not measured");
    const picked = rows[stacks.indexOf(chosen("stack", stacks, newest.stack))];
    setOptions(picker.elements.stack, stacks, picked.stack, (stack) => `${stack} (${rows[stacks.indexOf(stack)].verdict})`);
    document.querySelector("#figures tbody").replaceChildren(...rows.map((row) => tableRow(row, picked)).reverse());

    const datasets = { rows, room: room(rows), picked: [picked], events: rows.filter(({ event }) => event) };
    const labels = rows.map(({ label }) => label);
    await Promise.all([
      draw(document.getElementById("history"), charts.history, datasets, { labels }, pick),
      showDetails(name, picked, rows, charts.curve),
    ]);
  });
})();
