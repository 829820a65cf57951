// Text from a trace only ever enters the page as text nodes, through these helpers.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

function shape(tag, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text != null) node.textContent = text;
  return node;
}

function visibleText(text, breakLines) {
  return text.split(/( +|\n|\t)/).filter(Boolean).map((part) => {
    if (part[0] === " ") return element("span", "space", part);
    if (part !== "\n" && part !== "\t") return part;
    const mark = element("span", "mark", breakLines ? part : "");
    mark.dataset.mark = part === "\n" ? "↵" : "⇥";
    return mark;
  });
}

function tokenClass(slot) {
  const flags = ["cut", "invalid", "special"].filter((flag) => slot[flag]);
  return ["token", slot.state, ...flags].join(" ");
}

function formatMs(ms) {
  if (ms >= 1000) return `${(ms / 1000).toFixed(2)} s`;
  return `${ms.toFixed(ms >= 100 ? 0 : ms >= 1 ? 1 : 2)} ms`;
}

function formatShare(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}
