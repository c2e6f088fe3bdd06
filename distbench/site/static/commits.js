// One case along a branch. The URL holds the case, the commits in view, and the text that is searched for.
"use strict";

(() => {
  const { chosen, count, distinct, draw, element, go, load, objects, onView, query, root, setOptions, verdict, withQuery } = distbench;
  const choices = document.getElementById("choices");
  const MOST_ROWS = 100;
  const AROUND = 15; // how many commits a link to one of them shows on each side
  const byId = (id) => document.getElementById(id);
  const whole = (value) => Math.round(value).toLocaleString("en");
  const covered = ({ stretches }) => stretches.reduce((sum, { first, last }) => sum + last - first + 1, 0);

  // The case with the most results comes first, and among equals the one with the most changes.
  function chooseLine(branches) {
    const tracks = branches.map(({ track }) => track);
    const branch = branches[tracks.indexOf(chosen("track", tracks, tracks[0]))];
    const lines = [...branch.lines].sort((a, b) => covered(b) - covered(a) || b.changes.length - a.changes.length);
    const cases = distinct(branch.lines.map((line) => line.case));
    const name = chosen("case", cases, lines[0].case);
    const ofCase = lines.filter((line) => line.case === name);
    const machines = ofCase.map(({ machine }) => machine);
    const line = ofCase[machines.indexOf(chosen("machine", machines, machines[0]))];
    setOptions(choices.elements.track, tracks, branch.track);
    setOptions(choices.elements.case, cases, name);
    setOptions(choices.elements.machine, machines, line.machine);
    return [objects(branch.commits), line];
  }

  choices.onchange = ({ target }) => {
    const reset = { track: { case: null, machine: null, from: null, to: null }, case: { machine: null } }[target.name];
    if (target.name !== "find") go({ [target.name]: target.value, ...reset });
  };
  choices.elements.find.oninput = ({ target }) => go({ find: target.value }, { typing: true });

  function extentInView(commits) {
    const [first, last] = [commits[0].number, commits.at(-1).number];
    const [from, to] = [Math.max(Number(query().get("from")) || first, first), Math.min(Number(query().get("to")) || last, last)];
    return from <= to ? [from, to] : [first, last];
  }

  function zoomLink(text, from, to) {
    const values = { from: from && Math.round(from), to: to && Math.round(to), find: null };
    const link = element("a", { href: withQuery("commits.html", values, location.search) }, text);
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      go(values);
      byId("period").scrollIntoView({ block: "nearest" });
    };
    return link;
  }

  const hashLink = ({ hash, url }) => (url ? element("a", { href: url }, element("code", {}, hash)) : element("code", {}, hash));

  function changeItem({ number, since, text }, numbered) {
    const commit = numbered.get(number);
    const where = number - since === 1
      ? [hashLink(commit), ` ${commit.subject}`]
      : [`One of the ${whole(number - since)} commits after `, hashLink(numbered.get(since)), " and up to ", hashLink(commit)];
    return element("li", {}, where, " ", element("span", { class: "muted" }, commit.date), element("br", {}),
      `${text}. `, zoomLink("Zoom in", since - AROUND, number + AROUND));
  }

  function commitRow(commit, line, numbered) {
    const stretch = line.stretches.find(({ first, last }) => first <= commit.number && commit.number <= last);
    const source = numbered.get(stretch?.measuredOn);
    const result = stretch && element("a", { href: root + stretch.page }, source === commit ? "measured" : `carried from ${source?.hash ?? "another stack"}`);
    return element("tr", {}, element("th", { scope: "row" }, hashLink(commit)),
      [verdict(stretch?.verdict ?? "not measured"), result, commit.date].map((each) => element("td", {}, each)),
      element("td", { class: "words" }, commit.subject));
  }

  function showCommits(commits, inView, line, numbered) {
    const text = query().get("find") ?? "";
    if (choices.elements.find.value !== text) choices.elements.find.value = text;
    const wanted = text.trim().toLowerCase();
    const isWanted = ({ hash, subject }) => hash.startsWith(wanted.slice(0, hash.length)) || subject.toLowerCase().includes(wanted);
    const found = wanted ? commits.filter(isWanted) : inView;
    const all = wanted ? `${count(found.length, "commit")} found.` : "";
    const some = `These are the newest ${MOST_ROWS} of ${whole(found.length)}; zoom in or search to see others.`;
    byId("listed").textContent = found.length > MOST_ROWS ? some : all;
    byId("commits").tBodies[0].replaceChildren(...found.slice(-MOST_ROWS).reverse().map((each) => commitRow(each, line, numbered)));
  }

  function datasets(line, changes, [from, to], numbered) {
    const share = (value) => (value === null ? "none" : `${(100 * value).toFixed(1)}%`);
    const about = (number) => ({ commit: `${numbered.get(number).hash} ${numbered.get(number).subject}`, date: numbered.get(number).date });
    const stretches = line.stretches.filter(({ first, last }) => first <= to && last >= from).map((each) => {
      const [first, last] = [Math.max(each.first, from), Math.min(each.last, to)];
      return { ...each, number: first - 0.5, end: last + 0.5, commits: whole(last - first + 1), "first commit": about(first).commit, "accuracy ": share(each.accuracy) };
    });
    const accuracies = stretches.flatMap(({ accuracy, reference }) => [accuracy, reference]).filter(Number.isFinite);
    return {
      stretches,
      room: accuracies.length ? [{ accuracy: Math.min(...accuracies) - 0.02 }, { accuracy: Math.max(...accuracies) + 0.02 }] : [],
      timings: line.timings.filter(({ number }) => from <= number && number <= to)
        .map((each) => ({ ...each, ...about(each.number), "samples a second": whole(each.throughput) })),
      // A mark with a `stack` can be picked.
      changes: changes.map((each) => ({ ...each, ...about(each.number), stack: true, "what changed": each.text })),
    };
  }

  onView(async () => {
    const [branches, charts] = await Promise.all([load("data/commits.js"), load("data/charts.js")]);
    const [commits, line] = chooseLine(branches);
    const numbered = new Map(commits.map((each) => [each.number, each]));
    const [from, to] = extentInView(commits);
    const inView = commits.filter(({ number }) => from <= number && number <= to);
    const changes = line.changes.filter(({ number }) => from <= number && number <= to);
    const withResult = line.stretches.reduce((sum, { first, last }) => sum + Math.max(Math.min(last, to) - Math.max(first, from) + 1, 0), 0);
    const data = datasets(line, changes, [from, to], numbered);

    byId("period").textContent = `${line.case}${inView.length ? `, ${distbench.range(inView.map(({ date }) => date))}` : ""}`;
    const isWhole = from === commits[0].number && to === commits.at(-1).number;
    const width = to - from + 1;
    byId("zoom").replaceChildren(...(isWhole ? [] : [zoomLink("Zoom out", from - width, to + width), zoomLink("All commits", null, null)]));
    byId("coverage").textContent = `It has a result on ${whole(withResult)} of these ${whole(width)} commits${data.timings.length ? `, and was timed on ${whole(data.timings.length)}.` : ". None of them was timed."}`;
    byId("changes").replaceChildren(...(changes.length ? changes.map((each) => changeItem(each, numbered)).reverse() : [element("li", {}, "No change was found among these commits.")]));
    showCommits(commits, inView, line, numbered);

    const isShown = { throughput: data.timings.length, accuracy: data.room.length, verdicts: true };
    const spec = { ...charts.commits, vconcat: charts.commits.vconcat.filter(({ name }) => isShown[name]) };
    const dates = Object.fromEntries(inView.map(({ number, date }) => [number, date]));
    const zoom = (start, end) => go({ from: Math.floor(start), to: Math.ceil(end) });
    await draw(byId("line"), spec, data, { extent: [from - 0.5, to + 0.5], dates }, ({ since, number }) => zoom(since - AROUND, number + AROUND), zoom);
  });
})();
