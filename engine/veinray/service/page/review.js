"use strict";

const byId = (id) => document.getElementById(id);
let lastFile = null;
let latest = 0;

// Strings become text nodes, so a subject's ID is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, options) {
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${byId("token").value.trim()}` } });
  if (response.status === 401) throw new Error("Enter the service's token at the top of the page.");
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}

function verdict(kind, decision, reason) {
  Object.assign(byId("verdict"), { hidden: false, className: kind });
  byId("decision").textContent = decision;
  byId("reason").textContent = reason;
}

function bar(score, threshold, full) {
  const share = (value) => `${(100 * Math.max(value, 0)) / full}%`;
  const fill = element("i", { className: score >= threshold ? "above" : "" });
  const mark = element("b", {});
  fill.style.width = share(score);
  mark.style.left = share(threshold);
  return element("div", { className: "bar" }, fill, mark);
}

function show({ identification: found, stages, overlays }) {
  const figure = ([title, src]) => element("figure", {}, element("img", { src, alt: title }), element("figcaption", {}, title));
  byId("stages").replaceChildren(...Object.entries(stages).map(figure));
  if (found.decision === "error") return verdict("error", "Image rejected", `${found.probe}: ${found.error}`);
  const [best] = found.candidates;
  if (!best) return verdict("no_match", "No match", "The gallery is empty.");
  verdict(
    found.decision,
    found.decision === "match" ? `Match: ${found.subject}` : "No match",
    `${found.probe}: best score ${best.score.toFixed(1)}, threshold ${found.threshold.toFixed(1)}, quality ${found.quality.toFixed(2)}`,
  );

  function choose(rank) {
    rows.forEach((row, at) => row.classList.toggle("chosen", at === rank));
    byId("chosen").textContent = found.candidates[rank].subject;
    byId("overlay").src = overlays[rank];
  }
  const full = 1.05 * Math.max(best.score, found.threshold);
  const rows = found.candidates.map(({ subject, instance, score, fmr, parts }, rank) => {
    const name = instance ? `${subject} (${instance})` : subject;
    const cells = [
      rank + 1,
      overlays[rank] ? element("button", { onclick: () => choose(rank), title: "Show the alignment" }, name) : name,
      score.toFixed(1),
      bar(score, found.threshold, full),
      ...[parts.descriptor, parts.superpixels, parts.ridges].map((part) => part?.toFixed(2) ?? "-"),
      fmr < 1e-12 ? "under 1e-12" : fmr.toExponential(0),
    ];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  byId("candidates").replaceChildren(...rows);
  byId("found").hidden = false;
  byId("alignment").hidden = !overlays.length;
  if (overlays.length) choose(0);
}

async function review(file) {
  if (!file) return;
  lastFile = file;
  const turn = ++latest; // a slow answer must not replace a later capture's
  byId("stages").replaceChildren();
  byId("found").hidden = true;
  verdict("", "Searching", file.name);
  const body = new FormData();
  body.append("image", file);
  try {
    const [answer, info] = await Promise.all([call("v1/explain", { method: "POST", body }), call("v1/info")]);
    if (turn !== latest) return;
    byId("gallery").textContent = `${info.modality}: ${info.subjects} subjects, ${info.templates} templates`;
    show(answer);
  } catch (error) {
    if (turn === latest) verdict("error", "Not searched", error.message);
  }
}

byId("token").onchange = () => review(lastFile);
byId("file").onchange = ({ target }) => {
  review(target.files[0]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  review(event.dataTransfer.files[0]);
};
