// The lanes' answers under one another, piece by piece, in blocks as wide as the page.

const LABEL_SHARE = 0.3;
const LABEL_PX = 190;
const CHARACTER_PX = 8.2;
const MARK_CHARACTERS = 1.6;

function pieceWidth(text) {
  const widthOf = (character) => (character === "\n" || character === "\t" ? MARK_CHARACTERS : character < "\u1100" ? 1 : 2);
  return CHARACTER_PX * [...text].reduce((sum, character) => sum + widthOf(character), 0);
}

function blockEdges(pieces, room) {
  const edges = [0];
  let used = 0;
  pieces.forEach((text, index) => {
    const width = pieceWidth(text);
    if (used && used + width > room) {
      edges.push(index);
      used = 0;
    }
    used += width;
  });
  return [...edges, pieces.length];
}

function alignedLine(pieces, row, first, end) {
  const line = element("div", "line");
  row.cells.slice(first, end).forEach((cell, offset) => {
    const missed = cell.drafted != null;
    const span = element("span", `token ${missed ? "missed" : cell.state ?? ""}${cell.alone ? " alone" : ""}`, ...visibleText(pieces[first + offset], false));
    span.title = missed ? `Drafted ${JSON.stringify(cell.drafted)} instead` : cell.alone ? "Only this method kept it" : cell.state ?? "unknown";
    line.append(span);
  });
  if (row.diverges && row.cells.length >= first && row.cells.length < end) {
    line.append(element("span", "parted", " differs from here"));
  }
  return line;
}

function drawAlignment(section, data) {
  const blocks = section.querySelector(".blocks");
  const alone = (data.alignment?.rows ?? []).map((row, index) => [data.lanes[index].label, row.cells.filter((cell) => cell.alone).length]);
  const counted = alone.filter(([, count]) => count).map(([label, count]) => `${label.split(",")[0]} ${count}`).join(", ");
  const lone = counted && ` Solid green is a token that one method kept and the others lost: ${counted}.`;
  const reading = `Red marks where a draft failed; point at one to see what was drafted.${lone}`;
  section.querySelector(".guide").replaceChildren(element("b", "", "On the same text. "), data.why_not_aligned ?? reading);
  blocks.replaceChildren();
  blocks.hidden = !data.alignment;
  if (!data.alignment) return;
  const { pieces, rows } = data.alignment;
  const edges = blockEdges(pieces, Math.max(120, blocks.clientWidth - Math.min(LABEL_PX, LABEL_SHARE * blocks.clientWidth) - 40));
  for (let block = 1; block < edges.length; block++) {
    blocks.append(element("div", "block", ...rows.flatMap((row, index) => {
      const who = element("span", "who", data.lanes[index].label);
      who.title = data.lanes[index].label;
      who.style.setProperty("--method", data.lanes[index].colour);
      return [who, alignedLine(pieces, row, edges[block - 1], edges[block])];
    })));
  }
}
