// The facts of the selected round and token.

const OWN_STATES = ["correction", "bonus", "plain"];

function chip(slot, tag = "span") {
  return element(tag, tokenClass(slot), ...visibleText(slot.text, false));
}

function roundOutcome(round, glossary) {
  if (round.overrun) return `Overrun. ${glossary.overrun}`;
  if (round.padded) return `No draft. ${glossary.padded}`;
  const drafts = round.slots.length - 1;
  if (!drafts) return "No draft: the target made one token.";
  const gained = round.emitted == null ? "" : `, ${round.emitted} token${round.emitted === 1 ? "" : "s"} delivered`;
  return `${round.accepted} of ${drafts} drafts kept${gained}.`;
}

function roundCost(round) {
  if (round.total_ms == null) return null;
  const phases = ["draft", "verify", "sample", "rest"]
    .filter((phase) => round[`${phase}_ms`] > 0)
    .map((phase) => `${phase}\u00a0${formatMs(round[`${phase}_ms`]).replace(" ", "\u00a0")}`);
  const batch = `Batch of ${round.batch_size}${round.prefill ? " with a prefill" : ""}`;
  return element("p", "fine", `${formatMs(round.total_ms)}: ${phases.join(", ")}. ${batch}; ${round.context_len} tokens of context.`);
}

function alternatives(slot, round) {
  // Past the rejected draft, the target's list is about a text that was thrown away.
  const present = round.slots.filter((other) => other.index === slot.index && other.id != null);
  const rows = [...slot.top];
  for (const other of present) {
    if (other.p != null && !rows.some(([id]) => id === other.id)) rows.push([other.id, other.text, other.p]);
  }
  return element("div", "alternatives", ...rows.flatMap(([id, text, p]) => {
    const bar = element("span", `bar ${present.find((other) => other.id === id)?.state ?? ""}`);
    bar.style.width = `${100 * (p ?? 0)}%`;
    const name = element("span", "name", ...visibleText(text, false));
    return [name, bar, element("span", "share", p == null ? "" : formatShare(p))];
  }));
}

function probabilityNotes(slot, data) {
  const notes = [];
  if (slot.q != null) notes.push(`The drafter gave it ${formatShare(slot.q)} (${data.distributions.drafter}).`);
  if (slot.confidence != null) notes.push(`The drafter's confidence was ${formatShare(slot.confidence)}.`);
  if (slot.top) {
    const basis = slot.state === "discarded" ? ", had the earlier drafts stood" : "";
    notes.push(`The target's probabilities${basis}: ${data.distributions.target}.`);
  } else if (data.level === "tokens") {
    notes.push("Record at the probs level to see probabilities.");
  }
  return notes.map((note) => element("p", "fine", note));
}

function tokenFacts(slot, round, data) {
  const name = slot.state[0].toUpperCase() + slot.state.slice(1);
  const place = OWN_STATES.includes(slot.state) ? "" : ` at draft position ${slot.index + 1}`;
  const title = element("p", "token-title", element("b", "", name), `${place}: `, chip(slot));
  if (slot.id != null) title.title = `Token ${slot.id}`;
  const lines = [title];
  if (slot.id == null) lines.push(element("p", "", "Without the probe, this token's text is unknown."));
  if (slot.state === "rejected") {
    const given = slot.p == null ? "The target" : `The target gave it ${formatShare(slot.p)}, and`;
    lines.push(element("p", "instead", `${given} chose `, chip(round.slots.at(-1)), " instead."));
  } else {
    const given = slot.p == null || slot.state === "discarded" ? "" : ` Its probability: ${formatShare(slot.p)}.`;
    lines.push(element("p", "", data.glossary[slot.state] + given));
  }
  for (const flag of ["cut", "invalid"]) {
    if (slot[flag]) lines.push(element("p", "", element("b", "", flag === "cut" ? "Cut. " : "Invalid. "), data.glossary[flag]));
  }
  return [...lines, slot.top ? alternatives(slot, round) : null, ...probabilityNotes(slot, data)];
}

function drawInspector(node, data, number, picked, onPick) {
  const round = data.rounds[number];
  if (!round) {
    node.replaceChildren(element("p", "fine", data.live ? "Rounds appear here as they finish." : "No rounds were recorded for this request."));
    return;
  }
  const buttons = round.slots.map((slot, index) => {
    const button = chip(slot, "button");
    button.setAttribute("aria-pressed", index === picked);
    button.setAttribute("aria-label", `${slot.state}: ${slot.text}`);
    button.addEventListener("click", () => onPick(number, index));
    return button;
  });
  node.replaceChildren(...[
    element("h3", "", `Round ${number + 1}`),
    element("p", "", roundOutcome(round, data.glossary)),
    element("div", "slots", ...buttons),
    roundCost(round),
    element("hr"),
    ...tokenFacts(round.slots[picked], round, data),
  ].filter(Boolean));
}
