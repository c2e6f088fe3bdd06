// The overview's plot of speed against accuracy.
"use strict";

(() => {
  const { draw, load, objects, onView, selection, withQuery } = distbench;
  const LEAST_SPEED = 2.2;
  const LEAST_POINTS = 8;
  const TIMED = { faster: "confirmed", slower: "confirmed", same: "no real change", undecided: "undecided", unconfirmed: "unconfirmed" };

  function point(row) {
    const accuracy = 100 * row.accuracy_change;
    const faster = row.gain >= 1;
    return {
      ...row, accuracy,
      speed: row.gain,
      "speed change": `${(faster ? row.gain : 1 / row.gain).toFixed(2)}x ${faster ? "faster" : "slower"} (${TIMED[row.timed]})`,
      "accuracy change": `${accuracy > 0 ? "+" : ""}${accuracy.toFixed(1)} points`,
    };
  }

  onView(async () => {
    const [data, charts, selected] = await Promise.all([load("data/overview.js"), load("data/charts.js"), selection()]);
    const { wanted, names } = selected;
    const isShown = (name, machine, track) => names.has(name) && ["", machine].includes(wanted.machine) && ["", track].includes(wanted.track);
    const points = objects(data).filter((row) => isShown(row.case, row.machine, row.track)).map(point);
    points.sort((a, b) => (b.verdict === "ok") - (a.verdict === "ok")); // faults are drawn on top

    const worst = points.filter((each) => each.faster_but_wrong).sort((a, b) => a.accuracy - b.accuracy)[0];
    if (worst) worst.label = worst.stack;
    const reach = points.reduce((most, { speed }) => Math.max(most, 1.1 * speed, 1.1 / speed), LEAST_SPEED);
    const lowest = points.reduce((least, { accuracy }) => Math.min(least, 1.25 * accuracy), -LEAST_POINTS);
    const highest = points.reduce((most, { accuracy }) => Math.max(most, 1.15 * accuracy), -lowest / 4);
    const danger = { speed: reach, accuracy: lowest };

    const leftOut = new Set(data.leftOut.filter((each) => isShown(...each)).map(([name]) => name)).size;
    document.getElementById("left-out").textContent =
      leftOut ? `Cases that drifted or collapsed, but lack an accuracy or a timing to compare: ${leftOut}.` : "";
    const pages = new Map(selected.cases.map((each) => [each.case, each.page]));
    const open = ({ case: name, machine, track, stack }) => (location = withQuery(pages.get(name), { machine, track, stack }));
    const datasets = { points, danger: [danger], extent: [danger, { speed: 1 / reach, accuracy: highest }] };
    const chart = document.getElementById("scatter");
    chart.hidden = !points.length;
    document.getElementById("no-points").hidden = !chart.hidden;
    if (points.length) await draw(chart, charts.scatter, datasets, {}, open);
  });
})();
