"use strict";

const MEDIA_TYPES = { csv: "text/csv", tex: "application/x-tex", svg: "image/svg+xml" };

function exportedText(block, format) {
  if (format === "svg") return new XMLSerializer().serializeToString(block.querySelector("svg"));
  const text = JSON.parse(block.querySelector("script").textContent)[format];
  // Excel reads a file as UTF-8 only if it starts with a byte-order mark.
  return format === "csv" && /[^\x00-\x7f]/.test(text) ? `\ufeff${text}` : text;
}

for (const button of document.querySelectorAll("[data-export]")) {
  button.addEventListener("click", () => {
    const block = button.closest(".block");
    const format = button.dataset.export;
    const file = new Blob([exportedText(block, format)], { type: MEDIA_TYPES[format] });
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = `turncoat-${block.dataset.name.replace(/[^\p{L}\p{N}]+/gu, "-")}.${format}`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  });
}
