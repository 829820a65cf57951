// What the headless browser is asked to do. Each function takes and returns plain JSON.

async function plotToSvg(figure, width, height) {
  const whole = await Plotly.toImage(figure, { format: "svg", width, height, imageDataOnly: true });
  const parsed = new DOMParser().parseFromString(whole, "image/svg+xml").documentElement;
  return [...parsed.children].map((child) => new XMLSerializer().serializeToString(child)).join("");
}

async function svgToPng(svg, width) {
  const [, wide, tall] = svg.match(/viewBox="0 0 (\d+) (\d+)"/);
  const height = Math.round((width * tall) / wide);
  const sized = svg.replace(/width="[^"]*" height="[^"]*"/, `width="${width}" height="${height}" preserveAspectRatio="none"`);
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(sized)}`;
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  return canvas.toDataURL("image/png").split(",")[1];
}

function showAsPage(svg) {
  const picture = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  const style = document.createElement("style");
  const size = `${picture.getAttribute("width")} ${picture.getAttribute("height")}`;
  style.textContent = `@page { size: ${size}; margin: 0 } body { margin: 0 } body > svg { display: block }`;
  document.title = picture.querySelector("title").textContent;
  document.body.replaceChildren(style, picture);
}

// A character that no font has is drawn as the same empty box as one that does not exist.
function lackingGlyphs(characters) {
  const context = new OffscreenCanvas(40, 40).getContext("2d", { willReadFrequently: true });
  context.font = "24px monospace";
  const drawn = (character) => {
    context.clearRect(0, 0, 40, 40);
    context.fillText(character, 4, 28);
    return context.getImageData(0, 0, 40, 40).data.join();
  };
  const box = drawn("\u{10FFFD}");
  return characters.filter((character) => drawn(character) === box);
}
