// The legend, the tip under the pointer, and the facts of the selected step.

function swatch({ colour, name }) {
  const mark = element("span", "swatch");
  mark.style.background = colour;
  return [mark, name];
}

function usedPhases({ phases, overview }) {
  const items = Object.values(overview.lanes).flatMap((lane) => lane.phase_ms);
  return phases.map((phase, index) => ({ ...phase, index })).filter(({ index }) => items.some((ms) => ms[index] > 0));
}

function legend(phases) {
  return phases.map((phase) => Object.assign(element("span", "", ...swatch(phase)), { title: phase.meaning }));
}

function tipFor(block, row, seconds, data) {
  const totalMs = sum(block.phaseMs);
  const line = (index) => {
    const ms = block.phaseMs[index];
    const time = `: ${formatTime(ms / block.count)}, ${formatShare(ms / totalMs)}`;
    return ms > 0 && element("div", "", ...swatch(data.phases[index]), time);
  };
  const heading = block.count === 1
    ? `Step ${stepNumber(block.first)}, ${data.kinds[block.kind]}: ${formatTime(totalMs)}`
    : `Steps ${stepNumber(block.first)} to ${stepNumber(block.last)}: ${formatTime(totalMs / block.count)} on average`;
  let end = block.from;
  const under = block.phaseMs.findIndex((ms) => (end += ms / 1e3) >= seconds);
  const one = block.readable && row !== ROWS.step && under >= 0;
  const lines = one ? [line(under), element("div", "", data.phases[under].meaning)] : data.phases.map((_, index) => line(index));
  return [element("b", "", heading), ...lines.filter(Boolean)];
}

function phaseTable(step, phases) {
  const lanes = Object.keys(step.phase_ms);
  const heading = (text, scope) => Object.assign(element("th", "", text), { scope });
  const cell = (lane, { name, index }) => {
    if (name === "gap" && !step.timed) return "unknown";
    return name === "remainder" && lane === "host" ? "in the gap" : formatTime(step.phase_ms[lane][index]);
  };
  const named = lanes.length > 1;
  const top = element("tr", "", named && heading("lane", "col"), ...phases.map(({ name }) => heading(name, "col")));
  const rows = lanes.map((lane) => element("tr", "", named && heading(lane, "row"), ...phases.map((phase) => element("td", "", cell(lane, phase)))));
  return element("table", "", top, ...rows);
}

function stepFacts(step, phases) {
  const took = `${step.timed ? "" : "at least "}${formatTime(sum(step.phase_ms.device))}`;
  const prefill = step.prefill_tokens ? ` (${step.prefill_tokens.toLocaleString("en")} of prefill)` : "";
  const batch = `${counted(step.batch_size, "request")}, ${counted(step.tokens, "token")}${prefill}`;
  const title = element("b", "", `Step ${stepNumber(step.step)}, ${step.kind}: ${took}`);
  return [element("p", "", title, ` · ${batch}, context up to ${step.longest_context.toLocaleString("en")}`), phaseTable(step, phases)];
}

function roundLine(round, open) {
  const button = element("button", "", `Request ${round.request + 1}, round ${round.round + 1} →`);
  Object.assign(button, { type: "button", title: "Open in Explore", onclick: () => open(round) });
  const tokens = round.tokens.map((slot) =>
    Object.assign(element("span", tokenClass(slot), slot.text), { title: slot.cut ? `${slot.state}, cut` : slot.state }));
  return element("div", "round", button, element("span", "tokens", ...tokens, round.overrun && element("span", "fine", "overrun")));
}

function roundFacts(step, open) {
  if (!step.rounds.length) return [element("p", "fine", "This step only read part of a prompt, so it has no tokens.")];
  const more = step.more_rounds ? [element("p", "fine", `And ${counted(step.more_rounds, "more round")}.`)] : [];
  return [...step.rounds.map((round) => roundLine(round, open)), ...more];
}
