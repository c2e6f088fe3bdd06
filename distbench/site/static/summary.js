// The summary of all results (judge/summary.py), and the ways in which several pages look into it.
"use strict";

distbench.summary = (() => {
  const { element, load, root } = distbench;
  const TRACK_TITLES = new Map([["tf-keras", "tf-keras (Keras 2)"], ["keras,jax", "keras on JAX"]]);
  let ready;

  function prepare(data) {
    data.stacks.forEach((stack, at) => Object.assign(stack, { at, measured: false }));
    for (const each of data.cases) {
      each.byStack = new Map();
      for (const [stack, machine, state, reference] of each.results) {
        data.stacks[stack].measured = true;
        if (!each.byStack.has(stack)) each.byStack.set(stack, []);
        each.byStack.get(stack).push({ stack, machine, state: each.states[state], reference });
      }
    }
    const mainTracks = new Map(data.backends.map(({ name }) => [name, data.stacks.find(({ backend }) => backend === name)?.track]).filter(([, track]) => track));
    const features = featuresOf([...mainTracks.keys()].flatMap((backend) => onBackend(data, data.cases, backend)));
    document.getElementById("features")?.replaceChildren(...features.map((name) => new Option(name)));
    return {
      ...data, features, mainTracks,
      backendNamed: new Map(data.backends.map((backend) => [backend.name, backend])),
      stackNamed: new Map(data.stacks.map((stack) => [stack.name, stack])),
      faultWithId: new Map(data.faults.map((fault) => [fault.id, fault])),
    };
  }

  const alphabetically = (one, other) => (one.toLowerCase() < other.toLowerCase() ? -1 : 1);

  const featuresOf = (cases) => distbench.distinct(cases.flatMap((each) => each.features.names)).sort(alphabetically);
  const backendOfTrack = (data, track) => data.stacks.find((each) => each.track === track).backend;

  // As `Summary.on_backend` in judge/summary.py: the cases that speak for a backend, with their features in its words.
  function onBackend(data, cases, backend, comingFrom = backend) {
    const counts = ({ featuresOn, lacking, byStack }) => (featuresOn[backend].own
      ? ![backend, comingFrom].every((each) => lacking.includes(each))
      : !lacking.includes(backend) && [...byStack.keys()].some((at) => data.stacks[at].backend === backend));
    return cases.filter(counts).map((each) => ({ ...each, backend, features: each.featuresOn[backend] }));
  }

  // Another backend's name for a kind of strategy, such as MirroredStrategy, in the words of this one.
  const inWordsOf = (data, backend, feature) => new Map(data.backendNamed.get(backend).words).get(feature) ?? feature;

  // The cases with only one machine's results, or as they are if there is no `machine`.
  function onMachine(data, cases, machine) {
    if (!machine) return cases;
    const kept = (each) => data.machines[each.machine] === machine;
    const narrow = (byStack) => [...byStack].map(([stack, results]) => [stack, results.filter(kept)]).filter(([, results]) => results.length);
    return cases
      .map((each) => ({ ...each, byStack: new Map(narrow(each.byStack)), speeds: each.speeds.filter(kept) }))
      .filter(({ byStack }) => byStack.size);
  }

  const isSpread = ({ features }) => features.kind !== "one device";

  // As in judge/features.py: of the cases that have the feature, those that need the least besides, and
  // those that need the least under a strategy. As in judge/answer.py, so does every case in which such a part fails.
  function casesTesting(feature, used, cases) {
    const distance = ({ features: { of_workload, of_strategy } }) =>
      100 * (of_workload.length > 0 && !of_workload.some((name) => used.includes(name))) + of_strategy.filter((name) => !used.includes(name)).length;
    const having = cases.filter(({ features }) => features.names.includes(feature));
    const least = Math.min(...having.map(distance));
    const leastDistributed = Math.min(...having.filter(isSpread).map(distance));
    return having.filter((each) => distance(each) === (isSpread(each) ? leastDistributed : least) || each.failingParts.includes(feature));
  }

  const separately = (names) => names.flatMap((name) => name.split(" and "));

  // As `about` in judge/narrowing.py: a state without the findings that need other parts than these.
  function about(state, parts) {
    if (!parts.length || !state.pieces) return state;
    const pieces = state.pieces.filter(({ needs }) => needs.every((part) => separately(parts).includes(part)));
    const telling = pieces.filter(({ causes }) => causes.length);
    const { verdict, severity, trained } = telling.reduce((one, other) => (other.severity > one.severity ? other : one), telling[0] ?? pieces[0]);
    const [unclear, all] = [pieces.filter(({ inconclusive }) => inconclusive), (name) => pieces.flatMap((piece) => piece[name])];
    return {
      ...state, pieces, verdict, severity, trained, causes: all("causes"), faults: all("faults"), hides: all("hides"),
      inconclusive: unclear.length > 0, chaotic: unclear.length > 0 && unclear.every(({ chaotic }) => chaotic),
    };
  }

  function concerns({ chosenParts }, fault) {
    const isChosen = (part) => separately(chosenParts).includes(part);
    return !chosenParts || fault.partSets.some((parts) => separately(parts).every(isChosen));
  }

  // The parts whose results on one device differ between two references, each with a sentence.
  const changedParts = (each, old, next) => each.partChanges.map(([part, rows, changes]) => [part, changes[rows[old]][rows[next]]]).filter(([, text]) => text);

  // As `CaseSummary.for_features` in judge/summary.py.
  function forFeatures(data, each, used) {
    const chosenParts = each.features.of_workload.filter((name) => used.includes(name));
    if (!chosenParts.length || !chosenParts.every((name) => each.parts.includes(name))) return each;
    const narrow = (state) => ({ ...about(state, chosenParts), ids: state.ids.filter((id) => concerns({ chosenParts }, data.faultWithId.get(id))) });
    const partChanges = each.partChanges.filter(([part]) => !part || chosenParts.includes(part));
    const changes = each.changes.map((row, old) => row.map((_, next) => changedParts({ partChanges }, old, next).map(([, text]) => text).join("; ") || null));
    const byStack = new Map([...each.byStack].map(([at, results]) => [at, results.map((result) => ({ ...result, state: narrow(result.state) }))]));
    return { ...each, chosenParts, partChanges, changes, byStack };
  }

  const squeezed = (text) => text.toLowerCase().replace(/[\s_`]/g, "");
  // A short text must begin a word, or "tpu" would be found in "outputs".
  const hasText = (name, text) => (squeezed(text).length > 3 ? squeezed(name).includes(squeezed(text))
    : name.split(/[\s_.]|(?<=[a-z])(?=[A-Z])/).some((word) => squeezed(word).startsWith(squeezed(text))));

  // Groups the stacks by track, with releases first and the newest of each track first.
  function offerStacks(select, stacks, value) {
    const key = JSON.stringify(stacks.map(({ name }) => name));
    if (select.dataset.values !== key) {
      select.dataset.values = key;
      const option = ({ name, measured }) => new Option(!name ? "Pick one" : measured ? name : `${name} (not measured)`, name);
      const tracks = distbench.distinct(stacks.map(({ track }) => track));
      select.replaceChildren(...tracks.flatMap((track) => {
        const options = stacks.filter((each) => each.track === track).reverse().map(option);
        return track ? [element("optgroup", { label: TRACK_TITLES.get(track) ?? track }, options)] : options;
      }));
    }
    select.value = value;
  }

  return {
    load: async () => (ready ??= prepare(await load("data/summary.js"))),
    onMachine, onBackend, backendOfTrack, inWordsOf, featuresOf, casesTesting, separately, about, concerns, changedParts, forFeatures, hasText, offerStacks, alphabetically,
    ran: ({ state }) => state.verdict !== "skipped",
    isSpread,
    isEssential: ({ features }) => features.own || features.ordinary,
    faultLink: (fault) => element("a", { href: root + fault.page }, distbench.withCode(fault.title)),
    repoOption: (...stacks) => stacks.filter((each) => each?.repository).slice(0, 1).map(({ repository }) => `--repo=${repository}`),
    milliseconds({ old_seconds, ratio }) {
      const change = Math.abs(1000 * old_seconds * (ratio - 1));
      return change.toFixed(change >= 10 ? 0 : change >= 1 ? 1 : 2);
    },
  };
})();
