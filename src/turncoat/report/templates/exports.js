"use strict";

const MEDIA_TYPES = { csv: "text/csv", tex: "application/x-tex", svg: "image/svg+xml" };

function exportedText(block, format) {
  if (format === "svg") return new XMLSerializer().serializeToString(block.querySelector("svg"));
  const text = JSON.parse(block.querySelector("script").textContent)[format];
  // Excel reads a file as UTF-8 only if it starts with a byte-order mark.
  return format === "csv" && /[^\x00-\x7f]/.test(text) ? `\ufeff${text}` : text;
}

// A study may draw one figure several times for a team, so the later ones are numbered.
function fileName(block, format) {
  const alike = [...document.querySelectorAll(block.tagName === "FIGURE" ? "figure" : ".table")].filter(
    (other) => other.dataset.file === block.dataset.file,
  );
  const place = alike.indexOf(block);
  return `${block.dataset.file}${place ? `-${place + 1}` : ""}.${format}`;
}

for (const button of document.querySelectorAll("[data-export]")) {
  button.addEventListener("click", () => {
    const block = button.closest(".block");
    const format = button.dataset.export;
    const file = new Blob([exportedText(block, format)], { type: MEDIA_TYPES[format] });
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = fileName(block, format);
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  });
}

// For browsers in which the style sheet cannot open a folded table.
window.addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const table of folded) table.open = true;
  window.addEventListener("afterprint", () => folded.forEach((table) => (table.open = false)), { once: true });
});
