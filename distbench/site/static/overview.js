// The overview's plot of speed against accuracy.
"use strict";

(() => {
  const { draw, load, objects, onView, passes, withQuery } = distbench;
  const LEAST_SPEED = 2.2;
  const LEAST_POINTS = 8;
  const TIMED = { faster: "confirmed", slower: "confirmed", same: "no real change", undecided: "undecided", unconfirmed: "unconfirmed" };

  function point(row, { machine, track }) {
    const accuracy = 100 * row.accuracy_change;
    const faster = row.gain >= 1;
    return {
      ...row, machine, track, accuracy,
      speed: row.gain,
      "speed change": `${(faster ? row.gain : 1 / row.gain).toFixed(2)}x ${faster ? "faster" : "slower"} (${TIMED[row.timed]})`,
      "accuracy change": `${accuracy > 0 ? "+" : ""}${accuracy.toFixed(1)} points`,
    };
  }

  onView(async () => {
    const [data, charts] = await Promise.all([load("data/overview.js"), load("data/charts.js")]);
    const boards = data.boards.filter(({ machine, track }) => passes({ machine, track }));
    const shown = (name) => passes({ cases: [name] });
    const points = boards.flatMap((board) => objects(board).filter((row) => shown(row.case)).map((row) => point(row, board)));
    points.sort((a, b) => (b.verdict === "ok") - (a.verdict === "ok")); // faults are drawn on top

    const worst = points.filter((each) => each.faster_but_wrong).sort((a, b) => a.accuracy - b.accuracy)[0];
    if (worst) worst.label = worst.stack;
    const reach = points.reduce((most, { speed }) => Math.max(most, 1.1 * speed, 1.1 / speed), LEAST_SPEED);
    const lowest = points.reduce((least, { accuracy }) => Math.min(least, 1.25 * accuracy), -LEAST_POINTS);
    const highest = points.reduce((most, { accuracy }) => Math.max(most, 1.15 * accuracy), -lowest / 4);
    const danger = { speed: reach, accuracy: lowest };

    const leftOut = boards.flatMap((board) => board.leftOut).filter(shown).length;
    document.getElementById("left-out").textContent =
      leftOut ? `Cases that drifted or collapsed, but lack an accuracy or a timing to compare: ${leftOut}.` : "";
    const pages = new Map(data.pages);
    const open = ({ case: name, machine, track, stack }) => (location = withQuery(pages.get(name), { machine, track, stack }));
    const datasets = { points, danger: [danger], extent: [danger, { speed: 1 / reach, accuracy: highest }] };
    await draw(document.getElementById("scatter"), charts.scatter, datasets, {}, open);
  });

  const sized = new ResizeObserver((maps) => {
    for (const { target } of maps) {
      target.nextElementSibling.hidden = target.scrollWidth <= target.clientWidth + 1;
      target.scrollLeft = target.scrollWidth; // the newest first
    }
  });
  for (const map of document.querySelectorAll("#map .scroll")) sized.observe(map);
})();
