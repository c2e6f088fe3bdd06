// What every page shares: loading data, the state in the URL, and building elements from text.
"use strict";

const distbench = (() => {
  const root = document.documentElement.dataset.root;
  const loading = new Map();
  const arrived = new Map();

  // Data comes as scripts that call `receive`, since file:// allows no fetch.
  function load(address) {
    if (!loading.has(address)) {
      loading.set(address, new Promise((resolve, reject) => {
        const script = document.createElement("script");
        script.src = root + address;
        script.charset = "utf-8";
        script.onload = script.onerror = () => {
          if (arrived.has(address)) return resolve(arrived.get(address));
          loading.delete(address);
          reject(new Error(`${address} did not load. Reload the page, or publish the site again.`));
        };
        document.head.append(script);
      }));
    }
    return loading.get(address);
  }

  // Children are nodes or text, never markup.
  function element(tag, attributes, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children.flat(2).filter((child) => child || child === 0));
    return made;
  }

  function warn(text) {
    const notice = document.getElementById("problem");
    notice.textContent = text;
    notice.hidden = !text;
  }

  const query = () => new URLSearchParams(location.search);

  function withQuery(address, values, start = "") {
    const next = new URLSearchParams(start);
    for (const [name, value] of Object.entries(values)) {
      next.delete(name);
      for (const each of [value].flat().filter(Boolean)) next.append(name, each);
    }
    return address + (next.toString() && `?${next}`);
  }

  const views = [];

  // If a view fails, what it showed before would pass for the answer to the new choice.
  function fail(error) {
    for (const each of document.querySelectorAll("[data-live]")) each.replaceChildren();
    warn(error.message);
  }

  async function render() {
    warn("");
    const failure = (await Promise.allSettled(views.map(async (view) => view()))).find(({ status }) => status === "rejected");
    if (failure) fail(failure.reason);
  }
  addEventListener("popstate", render);
  addEventListener("DOMContentLoaded", render);
  addEventListener("submit", (event) => event.preventDefault());

  // A link that names what this site lacks must not pass for another view in silence.
  function chosen(name, choices, otherwise) {
    const asked = query().get(name);
    if (choices.includes(asked)) return asked;
    if (asked) warn(`This site has no ${name} “${asked}” here, so it shows ${otherwise || "all"}.`);
    return otherwise;
  }

  function setOptions(select, values, value, text = (each) => each) {
    const key = JSON.stringify(values);
    if (select.dataset.values !== key) {
      select.dataset.values = key;
      select.replaceChildren(...values.map((each) => new Option(text(each), each)));
    }
    select.value = value;
  }

  const shellWord = (word) => (/^[\w=.,/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

  function withCopyButton(box) {
    const [code, button] = [box.querySelector("code"), element("button", { type: "button" }, "Copy")];
    button.onclick = async () => {
      getSelection().selectAllChildren(code);
      await navigator.clipboard?.writeText(code.textContent).then(() => (button.textContent = "Copied"), () => {});
    };
    box.append(button);
    return box;
  }
  document.querySelectorAll(".command").forEach(withCopyButton);

  const command = (...words) =>
    withCopyButton(element("div", { class: "command" }, element("code", {}, ["distbench", ...words.flat()].map(shellWord).join(" "))));

  return {
    root, load, element, warn, query, withQuery, chosen, setOptions, command,
    receive: (address, value) => arrived.set(address, value),
    // `view` runs now, and whenever the URL's query changes.
    onView: (view) => views.push(view),
    // Typing adds one entry to the browser's history, and not one for each letter.
    go(values, { typing = false } = {}) {
      history[typing && history.state?.typing ? "replaceState" : "pushState"]({ typing }, "", withQuery(location.pathname, values, location.search));
      render();
    },
    count: (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`,
    withCode: (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part)),
    split: (name) => [name.slice(0, name.lastIndexOf("/")), name.slice(name.lastIndexOf("/") + 1)],
    distinct: (values) => [...new Set(values)],
    objects: ({ columns, rows }) => rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at] ?? null]))),
    range: (values) => distbench.distinct([values[0], values.at(-1)]).join(" to "),
    numberRange: (values) => distbench.range([...values].sort((a, b) => a - b)),
    verdictClass: (name) => (name === "not measured" ? "missing" : name),
    verdict: (name) => element("span", { class: `verdict ${distbench.verdictClass(name)}` }, name),
    caseOption: (name) => ["--case", name.replace(/[*?[]/g, "[$&]")],
  };
})();
